"""Following x86-64 and arm64 code with partly known values. Nothing is executed."""
