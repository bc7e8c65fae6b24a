"""Opening a binary of any of the three formats."""

from abipin.binary import elf, macho, pe
from abipin.binary.image import ARM64, X86_64, Damaged, Image
from abipin.files import Contents

_KINDS = ((elf.MAGIC, elf.Elf), (pe.MAGIC, pe.Pe), (macho.MAGIC, macho.MachO))
_SYSTEMS = {"linux": "linux", "win": "windows", "osx": "macos"}
_ARCHITECTURES = {"64": X86_64, "aarch64": ARM64, "arm64": ARM64}


def open_image(data: Contents, platform: str) -> Image:
    """The image in `data`. `platform` chooses the part of a universal binary."""
    if data[:4] in macho.UNIVERSAL:
        data = macho.thin(data, X86_64 if platform.endswith("-64") else ARM64)
    for magic, kind in _KINDS:
        if data[: len(magic)] == magic:
            return kind(data)
    raise Damaged("it is not ELF, PE or 64-bit Mach-O")


def is_for(image: Image, platform: str) -> bool:
    """Whether the image is code for a conda subdir. It is for any that is not known."""
    system, _, cpu = platform.partition("-")
    wanted = (_SYSTEMS.get(system), _ARCHITECTURES.get(cpu, cpu))
    return system not in _SYSTEMS or (image.system, image.architecture) == wanted
