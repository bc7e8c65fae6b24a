"""A package as the dynamic loader sees it: each binary's linkage, and the names it has."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from abipin.binary.linkage import Import, Linkage
from abipin.manifest import Kind
from abipin.packages.binaries import BinaryFile
from abipin.platforms import musl_cpus

_MAX_LINKS_FOLLOWED = 40
# Packages also hold firmware, other machines' code and damaged samples, which nothing loads.
_PLAINLY_LOADED = re.compile(r"^/bin/[^/]+$|\.(so(\.[\w.]+)?|dylib|dll|pyd)$", re.I)
_ONLY_64_BITS = re.compile(r"-(64|aarch64|arm64|ppc64le)$|^noarch$")


@dataclass
class Linked:
    """The linkage of a package's binaries, by their paths."""

    kind: Kind
    platform: str
    modules: Mapping[str, str]  # an extension module's path to its name
    binaries: dict[str, Linkage] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)  # with the reason

    def add(self, file: BinaryFile) -> Linkage | None:
        """Take in one file. Returns its linkage, if it has one for this platform."""
        from abipin.binary.formats import is_for, open_image
        from abipin.binary.image import Unreadable

        if file.link is not None:
            self.links[file.path] = file.link
            return None
        is_module = file.path in self.modules
        try:
            image = open_image(file.data, self.platform)
            if (is_module or is_for(image, self.platform)) and (linkage := image.linkage()):
                self.binaries[file.path] = (
                    _for_musl(linkage) if musl_cpus(self.platform) else linkage
                )
        except Unreadable as problem:
            is_foreign = type(problem) is Unreadable and _ONLY_64_BITS.search(self.platform)
            if is_module or (_PLAINLY_LOADED.search(file.path) and not is_foreign):
                self.unread[file.path] = str(problem)
        return self.binaries.get(file.path)

    def label(self, path: str) -> str:
        """A module's name, or another file's path."""
        return self.modules.get(path) or path.removeprefix("/")

    def paths_to(self) -> dict[str, list[str]]:
        """For each binary, its own path and those of the links that lead to it."""
        paths = defaultdict(list, {path: [path] for path in (*self.binaries, *self.unread)})
        for link in self.links:
            if target := next((each for each in self._way(link) if each in paths), None):
                paths[target].append(link)
        return dict(paths)

    def _way(self, path: str) -> Iterator[str]:
        for _ in range(_MAX_LINKS_FOLLOWED):
            if path not in self.links:
                return
            path = self.links[path]
            yield path


def _for_musl(linkage: Linkage) -> Linkage:
    """A binary as musl loads it: a RUNPATH is inherited, and no symbol's version is checked."""
    imports = [Import(each.name) for each in linkage.imports]
    return replace(linkage, has_runpath=False, needed_versions=(), imports=imports)


def file_name(path: str) -> str:
    """The name that a library is asked for by. Windows ignores its case."""
    name = posixpath.basename(path)
    return name.lower() if name.lower().endswith((".dll", ".pyd", ".exe")) else name
