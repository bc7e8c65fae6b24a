"""Random libraries and consumers, each with abipin's verdict and the real loader's."""

import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

import abipin
from support import native

FUNCTIONS = ("area", "scale", "tally", "shape_rotate")
DATA = "precision"
# Where a release has a symbol. `old` is kept under V1 only, and `both` is under V2 too.
PLACES = ("plain", "V1", "V2", "old", "both", "weak", "helper", "stray", "absent")
FILES = ("link", "link", "link", "file", "no link", "dangling", "bumped", "elsewhere")


@dataclass
class Pair:
    description: str
    verdict: str
    loads: bool


def elf_pair(seed, folder):
    """A consumer of 1.0 with a release 1.1 that is changed at random."""
    chance = random.Random(seed)
    is_cxx, is_versioned = chance.random() < 0.3, chance.random() < 0.6
    first = ("plain", "V1", "V2", "both") if is_versioned else ("plain", "weak")
    before = {name: chance.choice(first) for name in (*FUNCTIONS, DATA)}
    after = {n: chance.choice(PLACES) if chance.random() < 0.35 else before[n] for n in before}
    used = {n: chance.random() < 0.2 for n in chance.sample(sorted(before), chance.randint(1, 4))}
    layout = chance.choice(FILES) if chance.random() < 0.4 else "link"
    old, new = _release(before, "link", is_cxx), _release(after, layout, is_cxx)
    third = native.library("libthird.so.0", native.defining("unrelated"))
    libraries = {"libshape.so.1": old["lib/libshape.so.1.0"]}
    libraries |= {"libthird.so.0": third} if chance.random() < 0.5 else {}
    is_program = chance.random() < 0.5
    source = _consumer(used, "libthird.so.0" in libraries, is_cxx)
    options = {"libraries": libraries, "compiler": "g++" if is_cxx else "gcc"}
    if is_program:
        # Without PIC a program copies the data that it uses, and so seems to define it.
        files = {
            "bin/user": native.program(
                source, *chance.choice([(), ("-fno-pic", "-no-pie")]), **options
            )
        }
    else:
        files = {"lib/libuser.so": native.library("libuser.so", source, **options)}
    channel, prefix = folder / "channel", folder / "prefix"
    native.conda_package(channel, "shape", "1.0", old)
    provider = native.conda_package(channel, "shape", "1.1", new)
    host = {"shape": "1.0"} if chance.random() < 0.5 else None
    consumer = native.conda_package(channel, "user", "1", files, ["shape >=1.0", "third"], host)
    native.install(prefix, "all", "1", new | files | {"lib/libthird.so.0": third})
    [fit] = abipin.check(consumer, provider).results
    description = f"seed {seed}: {before} -> {after}, {layout}, uses {used} in {[*files]}"
    return Pair(description, fit.verdict, native.really_loads(prefix / next(iter(files))))


def _mangled(name, is_cxx):
    if not is_cxx:
        return name
    return f"_ZN5shape{len(name)}{name}E{'' if name == DATA else 'v'}"


def _definition(name, symbol, attribute=""):
    if name == DATA:
        return f"{attribute} int {symbol} = 1;\n"
    return f"{attribute} int {symbol}(void) {{ return 1; }}\n"


def _release(places, layout, is_cxx):
    """The files of a release. It is written in C, under C++'s names if the consumer is in that."""
    sources = dict.fromkeys(("main", "helper", "stray"), "int filler;\n")
    versions = {"V1": [], "V2": []}
    for name, place in places.items():
        symbol = _mangled(name, is_cxx)
        if place in ("old", "both"):
            for tag in ("@V1", "@@V2")[: 1 + (place == "both")]:
                own = f"{name}_{tag.strip('@')}"
                sources["main"] += (
                    _definition(name, own) + f'__asm__(".symver {own},{symbol}{tag}");\n'
                )
                versions[tag.strip("@")].append(symbol)
        elif place != "absent":
            weak = "__attribute__((weak))" if place == "weak" else ""
            sources[place if place in sources else "main"] += _definition(name, symbol, weak)
            versions.get(place, []).append(symbol)
    script = "".join(f"{v} {{ {'; '.join(names)}; }};\n" for v, names in versions.items() if names)
    files, needed = {}, {}
    for name in {"helper", "stray"}.intersection(places.values()):
        files[f"lib/lib{name}.so"] = native.library(f"lib{name}.so", sources[name])
    if "lib/libhelper.so" in files:
        needed["libhelper.so"] = files["lib/libhelper.so"]
    soname = "libshape.so.2" if layout == "bumped" else "libshape.so.1"
    binary = native.library(soname, sources["main"], libraries=needed, versions=script)
    home = "lib/shape" if layout == "elsewhere" else "lib"
    if layout == "file":
        return files | {f"{home}/{soname}": binary}
    target = "libshape.so.0.9" if layout == "dangling" else f"{soname}.0"
    link = {} if layout == "no link" else {f"{home}/{soname}": target}
    return files | {f"{home}/{soname}.0": binary} | link


def _consumer(used, has_third, is_cxx):
    """`used` maps each name to whether the reference is weak."""
    declared, terms = "", ["0"]
    for name, is_weak in used.items():
        weak, call = "__attribute__((weak))" * is_weak, "" if name == DATA else "()"
        declared += f"extern {weak} int {name}{call};\n"
        terms.append(f"(&{name} != 0)" if is_weak else f"{name}{call}")
    if is_cxx:
        declared = f"namespace shape {{ {declared} }} using namespace shape;\n"
    if has_third:
        declared += ('extern "C" ' if is_cxx else "") + "int unrelated();\n"
        terms.append("unrelated()")
    return f"{declared}int main() {{ return {' + '.join(terms)} < 0; }}\n"


def pe_pair(seed, folder, wine):
    """A Windows program with a DLL whose exports, ordinals or name are changed at random."""
    chance = random.Random(seed)
    ordinals = {name: place + 1 for place, name in enumerate(FUNCTIONS)}
    unnamed = chance.choice(FUNCTIONS)
    kept = {
        n: o + 9 * (chance.random() < 0.2) for n, o in ordinals.items() if chance.random() < 0.85
    }
    name = chance.choice(["shape-1.dll"] * 4 + ["SHAPE-1.DLL", "shape-2.dll"])
    used = chance.sample(FUNCTIONS, 2)
    old, new = _dll("shape-1.dll", ordinals, unnamed), _dll(name, kept, unnamed)
    user = native.link(native.calling(*used), libraries={"shape.a": old[1]}, compiler=_MINGW)
    channel, fields = folder / "channel", {"subdir": "win-64"}
    provider = native.conda_package(
        channel, "shape", "1.1", {f"Library/bin/{name}": new[0]}, **fields
    )
    files = {"Library/bin/user.exe": user}
    consumer = native.conda_package(channel, "user", "1", files, ["shape"], **fields)
    native.install(folder / "prefix", "all", "1", files | {f"Library/bin/{name}": new[0]})
    [fit] = abipin.check(consumer, provider).results
    done = wine.attempt([folder / "prefix/Library/bin/user.exe"], timeout=60)
    return Pair(
        f"seed {seed}: {name} has {kept}, uses {used}, {unnamed} by ordinal", fit.verdict, done.ok
    )


_MINGW = "x86_64-w64-mingw32-gcc"


def _dll(name, ordinals, unnamed):
    """A DLL and its import library."""
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{each} @{n} {'NONAME' * (each == unnamed)}" for each, n in ordinals.items())
        exports = Path(folder, "exports.def")
        exports.write_text("\n".join([f"LIBRARY {name}", "EXPORTS", "filler @40", *lines]))
        options = ("-shared", exports, f"-Wl,--out-implib,{folder}/shape.a")
        binary = native.link(native.defining("filler", *ordinals), *options, compiler=_MINGW)
        return binary, Path(folder, "shape.a").read_bytes()
