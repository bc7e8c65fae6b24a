"""ELF, PE and Mach-O files, and an emulator that follows their code on paper."""
