"""The native and numpy contracts: speed beside abicompat, memory, and verdicts on every pair.

CPU time with children. `abicompat` comes from Debian's abigail-tools. Name `abicompat`, `warm`,
`memory`, `pairs`, `forge` or `loaders` to run only those parts.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import abipin
import measuring
from abipin.binary.formats import open_image
from abipin.sources.indexes import find_wheels
from abipin.sources.refs import Selection, parse_ref, resolve
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.runners import runner_for
from measuring import cost_of, median

sys.path.insert(0, str(measuring.ROOT / "tests"))
from support import forge, native, random_pairs, random_searches
from support.packages import build_wheel

TRUTH = measuring.SHARED / "truth"
# A consumer, the release that it was built against, another release, and whether that one loads.
PAIRS = (
    (
        "conda:snzip=1.0.4=h6416369_1001",
        "conda:snappy=1.1.9=hbd366e4_2",
        "conda:snappy=1.2.0=hdb0a2a9_1",
        False,
    ),
    (
        "conda:blosc=1.21.5=h0f2a231_0",
        "conda:snappy=1.1.10=h9fff704_0",
        "conda:snappy=1.2.0=hdb0a2a9_1",
        True,
    ),
    (
        "conda:freeimage=3.18.0=h0e1a528_6",
        "conda:libtiff=4.3.0=h542a066_3",
        "conda:libtiff=4.4.0=h0fcbabc_0",
        False,
    ),
    (
        "conda:cmake=3.27.4=hcfe8598_1",
        "conda:rhash=1.4.3=hd590300_2",
        "conda:rhash=1.4.4=hd590300_0",
        False,
    ),
    (
        "conda:libmamba=0.23.3=hd8a31e3_1",
        "conda:libstdcxx-ng=12.1.0=ha89aaad_16",
        "conda:libstdcxx-ng=11.2.0=he4da1e4_16",
        False,
    ),
    (
        "conda:python=3.11.14=hd63d673_3_cpython",
        "conda:openssl=3.4.0=hb9d3cd8_0",
        "conda:openssl=3.3.0=hd590300_0",
        False,
    ),
    ("pypi:PyQt6==6.6.1", "pypi:PyQt6-Qt6==6.6.3", "pypi:PyQt6-Qt6==6.7.0", False),
    (
        "pypi:nvidia-cusparse-cu12==12.3.1.170",
        "pypi:nvidia-nvjitlink-cu12==12.4.127",
        "pypi:nvidia-nvjitlink-cu12==12.3.101",
        False,
    ),
)
WARM = (
    ("pypi:pymongoarrow==1.5.2", "pypi:pyarrow>=8,<21"),
    ("conda:freeimage=3.18.0=h0e1a528_6", "conda:libtiff"),
)
LARGE_BYTES = 200_000_000


def unpack(package, folder):
    """With the fastest tools: micromamba and unzip."""
    if package.suffix == ".whl":
        return cost_of("unzip", "-q", package, "-d", folder).succeeded().cpu
    micromamba = shutil.which("micromamba") or tool_environment("micromamba") / "bin/micromamba"
    return cost_of(micromamba, "package", "extract", package, folder).succeeded().cpu


def needed_by(path):
    data = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    linkage = data.startswith(b"\x7fELF") and open_image(data, "noarch").linkage()
    return linkage.needed if linkage else ()


def by_abicompat(consumer, built_against, other):
    """The CPU time of unpacking the pair and running it on each link, and whether all passed."""
    with tempfile.TemporaryDirectory() as name:
        user, old, new = (Path(name, each) for each in ("user", "old", "new"))
        unpack(built_against, old)  # which it needs too, and is not charged for
        cpu, passes = unpack(consumer, user) + unpack(other, new), True
        for binary in user.rglob("*"):
            for library in needed_by(binary):
                if before := next(old.rglob(library), None):
                    stem = library.partition(".so")[0]
                    after = next(new.rglob(library), None) or next(new.rglob(f"{stem}.so*"))
                    cost = cost_of("abicompat", binary, before.resolve(), after.resolve())
                    cpu, passes = cpu + cost.cpu, passes and not cost.code & 8
        return cpu, passes


def by_abipin(consumer, built_against, other):
    """The CPU time of the command and of the function, with an empty cache, and the verdict."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(built_against, name)  # a witness, which it is charged for if it reads it
        provider = shutil.copy(other, name)
        # A copy, or this process would remember what an earlier round decompressed.
        consumer = shutil.copy(consumer, tempfile.mkdtemp(dir=name))
        env = {"ABIPIN_CACHE_DIR": f"{name}/first", "ABIPIN_OFFLINE": "1"}
        # abicompat reads no headers. The part `headers` times those.
        options = ("--against", provider, "--contract", "native", "--json")
        command = measuring.abipin("check", consumer, *options, env=env)
        kept = dict(os.environ)
        os.environ.update(env, ABIPIN_CACHE_DIR=f"{name}/second")
        start = time.process_time()
        abipin.check(consumer, provider, contracts=["native"])
        function = time.process_time() - start
        os.environ.clear()
        os.environ.update(kept)
        return command.cpu, function, json.loads(command.output)["results"][0]["verdict"]


def medians(measure, files):
    """The median of each figure apart, so that the first call's imports count in none."""
    rounds = [measure(*files) for _ in range(measuring.ROUNDS)]
    return map(measuring.middle, zip(*rounds, strict=True))


def bench_abicompat():
    if not shutil.which("abicompat"):
        print("abicompat: skipped; run `sudo apt-get install abigail-tools`")
        return
    print("one pair, empty cache (target: twice the time of unpacking and abicompat)")
    print(f"  {'':42}abicompat   the command     the function")
    totals = [0.0, 0.0, 0.0]
    for *refs, loads in PAIRS:
        files = [
            resolve(ref, Selection("3.10" if ref.startswith("pypi") else None)).path for ref in refs
        ]
        theirs, passes = medians(by_abicompat, files)
        command, function, verdict = medians(by_abipin, files)
        wrong = ["abicompat"] * (passes != loads) + ["abipin"] * ((verdict == "ok") != loads)
        totals = [sum(each) for each in zip(totals, (theirs, command, function), strict=True)]
        print(row(refs[0], theirs, command, function), *(f"{each} is wrong" for each in wrong))
    print(row("all", *totals))


def row(name, theirs, *ours):
    return f"  {name:42}{theirs:6.2f} s" + "".join(f"{n:7.2f} s {n / theirs:5.1f}x " for n in ours)


def bench_warm():
    print("check with a warm cache (target: 1 s for 20 releases)")
    for consumer, against in WARM:
        python = ("--python", "3.10") if consumer.startswith("pypi") else ()
        command = (
            "check",
            consumer,
            "--against",
            against,
            *python,
            "--contract",
            "native",
            "--json",
        )
        count = len(json.loads(measuring.abipin(*command).output)["results"])
        print(f"  {consumer:36}{count} releases {median(lambda c=command: measuring.abipin(*c))}")


def bench_memory():
    print(f"a library of {LARGE_BYTES // 10**6} MB (target: under 300 MB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "filling").write_bytes(os.urandom(LARGE_BYTES))
        functions = [f"large_function_{number}" for number in range(50_000)]
        labels = "".join(f".globl {each}\\n{each}:\\n" for each in functions)
        source = f'__asm__(".text\\n{labels}.incbin \\"{folder}/filling\\"");'
        large = native.library("liblarge.so", source)
        module = native.library(
            None, native.c_module("user", functions[0]), libraries={"liblarge.so": large}
        )
        provider = build_wheel(folder, "large", "1", {"large/liblarge.so": large})
        consumer = build_wheel(folder, "user", "1", {"user.so": module}, ["large"])
        del large
        commands = {
            "as a consumer's": ("needs", provider),
            "as a provider's": ("check", consumer, "--against", provider),
            "in a snapshot": ("inspect", provider),
        }
        for label, command in commands.items():
            # Through a fresh process, since a child starts with its parent's high-water mark.
            code = (
                f"import measuring; print(measuring.abipin(*{list(map(str, command))}).succeeded())"
            )
            env = {"ABIPIN_CACHE_DIR": folder / label, "PYTHONPATH": measuring.ROOT / "benchmarks"}
            print(
                f"  {label:20}{cost_of(sys.executable, '-c', code, env=env).succeeded().output}",
                end="",
            )


def bench_pairs():
    if not TRUTH.is_dir():
        print("recorded pairs: skipped, because ../shared/truth is not beside this checkout")
        return
    for name in ("conda", "wheel"):
        pairs = json.loads((TRUTH / f"{name}-pairs.json").read_text())
        right = sum(map(is_right, pairs))
        print(f"{name} pairs: {right} of {len(pairs)} get the recorded verdict")


def is_right(pair):
    """Other contracts' pairs are confirmed. A first call that crashed makes a pair risky."""
    provider, choices = pair["provider"], {"python": pair["python"]} if "python" in pair else {}
    if pair.get("special") and "provider_wheel" in pair:
        listed = find_wheels([parse_ref(provider).name]).files
        provider = next(f for f in listed if f.filename == pair["provider_wheel"]).fetch().path
    confirm = pair.get("kind") == "capsule"
    [fit] = abipin.check(pair["consumer"], provider, confirm=confirm, **choices).results
    expected = (
        "risky"
        if "segfault" in (pair.get("first_call"), pair.get("first_use"))
        else pair["verdict"]
    )
    if fit.verdict != expected:
        print(f"  {pair['consumer']} {pair['provider']}: {fit.verdict}, not {expected}", end="")
        print(" (special)" * bool(pair.get("special")), [each.cause for each in fit.findings[:1]])
    return fit.verdict == expected


def bench_forge():
    for package in forge.OPEN_BREAKS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{package}: {forge.mend(package, Path(folder))}", flush=True)


def bench_loaders():
    wine = runner_for("win-64")
    os.environ["ABIPIN_OFFLINE"] = "1"
    makers = {
        "glibc": (random_pairs.elf_pair, 1000),
        "glibc's search": (random_searches.search_pair, 1000),
        "Wine": (partial(random_pairs.pe_pair, wine=wine), 100),
    }
    for loader, (make, count) in makers.items():
        pairs = []
        for seed in range(count):
            with tempfile.TemporaryDirectory() as folder:
                pairs.append(make(seed, Path(folder)))
        wrong = [each for each in pairs if each.verdict != ("ok" if each.loads else "fails")]
        loading = sum(each.loads for each in pairs)
        print(
            f"{loader}: {count - len(wrong)} of {count} verdicts agree; {loading} pairs load",
            *wrong,
            sep="\n  ",
        )


if __name__ == "__main__":
    parts = {
        "abicompat": bench_abicompat,
        "warm": bench_warm,
        "memory": bench_memory,
        "pairs": bench_pairs,
        "forge": bench_forge,
        "loaders": bench_loaders,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash an interpreter that is shutting down
