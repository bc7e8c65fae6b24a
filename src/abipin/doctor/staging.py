"""Resolving a request as an installer would, and unpacking its packages in a scratch folder."""

import importlib.metadata
import json
import posixpath
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from abipin.channel.solve import Solver
from abipin.doctor.changes import Change, Request
from abipin.doctor.environment import InstalledEnvironment, conda_packages, read_environment
from abipin.errors import UnsolvableError
from abipin.files import sha256_of
from abipin.packages import archives
from abipin.packages.installed import InstalledPackage
from abipin.platforms import host_platform
from abipin.sources.channels import listed_package
from abipin.specs import name_of
from abipin.toolchain.environments import require_installed, run_uv

if TYPE_CHECKING:
    import rattler

_STUB = "STUB"  # a file that marks a .dist-info as standing in for an installed package


def new_venv(environment: InstalledEnvironment, folder: Path) -> Path:
    """Make an empty virtual environment of the same Python; returns its site-packages."""
    run_uv(["venv", "--python", environment.executable, folder]).require("making an environment")
    return next(folder.glob("[Ll]ib/**/site-packages"))


def stage_wheels(environment: InstalledEnvironment, request: Request, folder: Path) -> list[Change]:
    """The changes for a request. A package whose pin they would break moves with them.

    uv installs among copies of the installed packages' metadata, and so keeps what it can.
    """
    stubbed = _write_stubs(environment, new_venv(environment, folder), request.remove)
    installed = {each.name: each for each in environment.packages if each.kind == "wheel"}
    named = set(map(name_of, request.specs))
    again = [installed[name] for name in sorted(request.reinstall - named) if name in installed]
    specs = [*request.specs, *(f"{each.name}=={each.version}" for each in again)]
    options = [f"--reinstall-package={name}" for name in request.reinstall]
    options += ["--only-binary", ":all:", "--python", str(folder)]
    new: list[InstalledPackage] = []
    while specs:
        done = run_uv(["pip", "install", *options, "--", *specs], from_indexes=True)
        require_installed(done, specs)
        staged = read_environment(folder).packages
        new = [e for e in staged if not any(p.endswith(f"/{_STUB}") for p in e.site_files)]
        settled = {*(each.name for each in new), *map(name_of, specs), *request.remove}
        kept = (each for each in environment.packages if each.name not in settled)
        if not (holders := [each.name for each in kept if any(map(each.unmet_pins, new))]):
            break
        specs += holders
    for each in new:
        if each.name in stubbed and each.name not in installed:
            raise UnsolvableError(f"pip would have to replace conda's {each.name}")
    return [
        *(Change(installed[name], None) for name in sorted(request.remove) if name in installed),
        *(Change(installed.get(e.name), e, f"{e.name}=={e.version}") for e in new),
    ]


def _write_stubs(environment: InstalledEnvironment, site: Path, but: frozenset[str]) -> set[str]:
    """Copy each installed distribution's metadata into `site`; returns their names."""
    versions = {each.name: each.version for each in environment.packages if each.kind == "wheel"}
    sites = dict.fromkeys(str(each.site) for each in environment.packages)
    names: set[str] = set()
    for each in importlib.metadata.distributions(path=list(sites)):
        text = each.read_text("METADATA") or each.read_text("PKG-INFO")
        name = canonicalize_name(each.metadata.get_all("Name", [""])[0]) if text else ""
        if not name or name in names | but or versions.get(name, each.version) != each.version:
            continue
        names.add(name)
        info = site / f"{name.replace('-', '_')}-{each.version}.dist-info"
        info.mkdir()
        listed = "".join(f"{info.name}/{file},,\n" for file in ("METADATA", "RECORD", _STUB))
        for file, content in (("METADATA", text or ""), ("RECORD", listed), (_STUB, "")):
            (info / file).write_text(content, encoding="utf-8")
    return names


class CondaStage:
    """Solves requests for one conda environment, over the channels that it came from."""

    def __init__(self, environment: InstalledEnvironment) -> None:
        self._environment = environment

    def stage(self, request: Request, folder: Path) -> list[Change]:
        """The changes for a request. All else stays as it is, where the solver can keep it."""
        installed = self._installed
        specs = [*request.specs, *self._pinned, *(e for e in installed if e not in request.remove)]
        locked = [_solver_record(each) for each in installed.values()]
        solution = self._solver.solve(specs, host_platform(), locked=locked)
        if not solution.solved:
            wanted = ", ".join(request.specs or request.reinstall)
            cause = solution.first_cause.rpartition("because of: ")[2]
            raise UnsolvableError(f"cannot install {wanted} ({cause})")
        changes = [Change(installed[name], None) for name in sorted(request.remove)]
        for record in sorted(solution.records, key=lambda each: each.name.normalized):
            name = record.name.normalized
            old = installed.get(name)
            before = old and old.record and (old.version, old.record.build)
            if before != (str(record.version), str(record.build)) or name in request.reinstall:
                changes.append(Change(old, self._unpack(record, folder / name), self._spec(record)))
        return changes

    @cached_property
    def _installed(self) -> dict[str, InstalledPackage]:
        """All that conda-meta lists, with those that pip has replaced."""
        return {each.name: each for each in conda_packages(self._environment)}

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self._environment.channels, strict=False, for_host=True)

    @cached_property
    def _pinned(self) -> list[str]:
        """The user's pins on installed packages, and the one on Python that installers add."""
        file = self._environment.prefix / "conda-meta/pinned"
        lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
        lines.append(f"python {self._environment.python.removesuffix('t')}.*")
        return [line.strip() for line in lines if name_of(line) in self._installed]

    def _spec(self, record: "rattler.RepoDataRecord") -> str:
        """The shortest spec that leaves the installer no choice."""
        release = f"{record.name.normalized}=={record.version}"
        builds = {str(each.build) for each in self._solver.available(release, [host_platform()])}
        return release if len(builds) < 2 else f"{release.replace('==', '=')}={record.build}"

    def _unpack(self, record: "rattler.RepoDataRecord", prefix: Path) -> InstalledPackage:
        """Put a package's files, as they are, and its record into a prefix of its own."""
        entry = json.loads(record.to_json()) | {"url": str(record.url)}
        file = listed_package(entry, record.subdir, record.file_name, entry["url"]).fetch()
        environment = self._environment
        site = environment.site.relative_to(environment.prefix).as_posix()
        paths = _write_files(file.path, prefix, site)
        entry |= {"files": list(paths), "paths_data": {"paths": list(paths.values())}}
        (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
        name = f"{entry['name']}-{entry['version']}-{entry['build']}.json"
        (prefix / "conda-meta" / name).write_text(json.dumps(entry))
        return conda_packages(replace(environment, prefix=prefix, site=prefix / site))[0]


def _write_files(archive: Path, prefix: Path, site: str) -> dict[str, dict[str, object]]:
    """Unpack a conda package; returns conda-meta's entry for each path."""
    paths: dict[str, dict[str, object]] = {}
    links = {}
    for member in archives.members(archive, links=True):
        path = (
            f"{site}/{member.site_path}"
            if member.name.startswith("site-packages/")
            else member.name
        )
        if path.startswith("info/"):
            continue
        if member.link is None:
            member.copy_to(prefix / path)
            digest = sha256_of(prefix / path)
            paths[path] = {"_path": path, "sha256": digest, "size_in_bytes": member.size}
        elif not member.link.startswith(("/", "..")):
            links[path] = posixpath.relpath(member.link, posixpath.dirname(member.name) or ".")
    # Last, and never below another link, so that nothing is written through one.
    for path, target in links.items():
        if links.keys().isdisjoint(each.as_posix() for each in Path(path).parents):
            (prefix / path).parent.mkdir(parents=True, exist_ok=True)
            (prefix / path).symlink_to(target)
            paths[path] = {"_path": path}
    return paths


def _solver_record(package: InstalledPackage) -> "rattler.RepoDataRecord":
    import rattler

    record = package.record
    assert record
    url = record.url or f"file:///unknown/{host_platform()}/{record.name}.conda"
    channel, subdir, _ = url.rsplit("/", 2)
    ending = ".tar.bz2" if url.endswith(".tar.bz2") else ".conda"
    filename = f"{record.name}-{record.version}-{record.build}{ending}"
    known = rattler.PackageRecord(
        *(record.name, record.version),
        build=rattler.BuildString(record.build),
        build_number=record.build_number,
        subdir=subdir,
        sha256=bytes.fromhex(record.sha256) if record.sha256 else None,
        depends=list(package.pins().depends),
        constrains=list(package.pins().constrains),
    )
    return rattler.RepoDataRecord(known, filename, url, f"{channel}/")
