"""What is asked of an installer, and what it would change in an environment for that."""

from dataclasses import dataclass

from abipin.manifest import Kind
from abipin.packages.installed import InstalledPackage
from abipin.specs import name_of


@dataclass(frozen=True)
class Request:
    """What is asked of one kind of installer."""

    specs: tuple[str, ...] = ()
    reinstall: frozenset[str] = frozenset()  # the names of packages, as `remove` has
    remove: frozenset[str] = frozenset()

    def then(self, later: "Request") -> "Request":
        """Both requests in one. Where both name a package, the later holds."""
        named = {*map(name_of, later.specs), *later.remove}
        specs = (*(each for each in self.specs if name_of(each) not in named), *later.specs)
        remove = self.remove.difference(map(name_of, later.specs)) | later.remove
        return Request(specs, (self.reinstall | later.reinstall) - remove, remove)


Move = tuple[Kind, Request]  # one thing to try against a fault


@dataclass(frozen=True)
class Change:
    """One package that is added, removed, replaced or installed again."""

    old: InstalledPackage | None
    new: InstalledPackage | None  # unpacked in a scratch folder
    spec: str = ""  # what selects exactly the new one

    @property
    def package(self) -> InstalledPackage:
        """The new package, or else the one that is removed."""
        found = self.new or self.old
        assert found
        return found

    @property
    def is_reinstall(self) -> bool:
        """Whether the same build takes its place."""
        if not (self.old and self.new):
            return False
        old, new = ((e.version, e.record and e.record.build) for e in (self.old, self.new))
        return old == new
