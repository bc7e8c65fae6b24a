cdef double area(double radius) noexcept:
    return 3.14159 * radius * radius
