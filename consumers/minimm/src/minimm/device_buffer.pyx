"""Streams and device memory, through the provider's C functions."""

# setup.py writes this file: one cimport line, from the module layout that is being tried.
include "runtime.pxi"


cdef extern from "ledger.hpp" namespace "minimm":
    cdef cppclass Ledger:
        @staticmethod
        size_t aligned(size_t size)
        void add(void* pointer, size_t size) except +
        void remove(void* pointer)
        size_t total()


cdef Ledger ledger


cdef int check(cudaError_t status) except -1:
    if status != cudaError.cudaSuccess:
        raise RuntimeError(f"CUDA error {<int>status}: {cudaGetErrorString(status).decode()}")
    return 0


def device_count():
    cdef int count = 0
    check(cudaGetDeviceCount(&count))
    return count


def allocated_bytes():
    return ledger.total()


cdef class Stream:
    cdef cudaStream_t handle

    def __cinit__(self):
        check(cudaStreamCreate(&self.handle))

    def __dealloc__(self):
        if self.handle != NULL:
            cudaStreamDestroy(self.handle)

    def synchronize(self):
        check(cudaStreamSynchronize(self.handle))


cdef class DeviceBuffer:
    """A copy of `data` on the device."""

    cdef void* pointer
    cdef size_t size
    cdef Stream stream

    def __cinit__(self, bytes data not None, Stream stream not None):
        self.size, self.stream = len(data), stream
        check(cudaMalloc(&self.pointer, Ledger.aligned(self.size)))
        ledger.add(self.pointer, Ledger.aligned(self.size))
        self.copy(self.pointer, <char*>data, cudaMemcpyKind.cudaMemcpyHostToDevice)

    def __dealloc__(self):
        if self.pointer != NULL:
            ledger.remove(self.pointer)
            cudaFree(self.pointer)

    def to_bytes(self):
        cdef bytearray host = bytearray(self.size)
        self.copy(<char*>host, self.pointer, cudaMemcpyKind.cudaMemcpyDeviceToHost)
        return bytes(host)

    cdef copy(self, void* target, const void* source, cudaMemcpyKind kind):
        check(cudaMemcpyAsync(target, source, self.size, kind, self.stream.handle))
        self.stream.synchronize()
