"""The device test: allocate, copy there and back on a stream, and compare the bytes."""

import ctypes
import os
import sys

from minimm.device_buffer import DeviceBuffer, Stream, allocated_bytes, device_count

SIZE = (1 << 20) + 1
NO_DEVICE = 77


def driver_has_device():
    """Asked of the driver itself, so that a broken provider cannot pass for a missing GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value


def main():
    if not driver_has_device():
        print("this machine has no GPU")
        sys.exit(NO_DEVICE)
    data = os.urandom(SIZE)
    buffer = DeviceBuffer(data, Stream())
    if buffer.to_bytes() != data:
        sys.exit("the bytes that came back from the GPU differ")
    del buffer
    if allocated_bytes():
        sys.exit("the buffer was not freed")
    print(f"{SIZE:,} bytes came back unchanged from GPU 1 of {device_count()}")


if __name__ == "__main__":
    main()
