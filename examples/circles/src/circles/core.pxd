cdef double area(double radius) noexcept
