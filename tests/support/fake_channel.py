"""A provider `lib` with an eventful history, as saved snapshots, and a channel of dependents.

1.2 is a boundary that changes everything, 1.4 exports nothing, from 1.5 on the binaries are in
`lib-core`, 1.6 changes only `rare`, and 2.0 changes everything again.
"""

from datetime import UTC, datetime

import msgspec

from abipin.auditing.dependents import provider_packages
from abipin.channel.apply import apply_instructions
from abipin.channel.index import unpatched_repodata
from abipin.channel.repodata import records_of
from abipin.config.load import load_project
from abipin.contracts.cython.model import Module
from abipin.contracts.needs import Need, Needs
from abipin.packages.snapshot import encode_snapshot, local_release
from abipin.patching.plan import plan_patches
from abipin.sources.catalogs import catalog_of_channel
from abipin.specs import name_of
from support.cython import snapshot
from support.packages import HOST, add_conda

CONFIG = """\
[provider]
name = "lib"
binaries = "lib-core"

[lines.1]
split_at = "1.5"

[lines.2]
split_at = "2.0"

[[breaks]]
version = "1.2"
kind = "boundary"
reason = "Types were renamed."
"""
_OLD = {"common": "old", "rare": "old", "stable": "int"}
_NEW = {"common": "new", "rare": "new", "stable": "int"}
CAPSULES = {
    **dict.fromkeys(("1.0", "1.1"), _OLD),
    **dict.fromkeys(("1.2", "1.3"), _NEW),
    "1.4": None,
    "1.5": _NEW,
    "1.6": _NEW | {"rare": "newer"},
    "2.0": {"common": "newest", "stable": "int"},
}
LOOSE = "lib >=1.0,<2"
PACKED = {"ext.so": b"not to be read"}


def uses(version, *symbols, module="lib.api"):
    """The files of a dependent that was built against `version`."""
    needs = tuple(
        Need(module, name, "function", CAPSULES[version][name], contract="cython")
        for name in symbols
    )
    return {"ext.so": msgspec.json.encode(Needs(needs, ("ext",)))}


def milliseconds(year):
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000)


class FakeChannel:
    def __init__(self, root):
        self.root, self.channel = root, root / "channel"
        self.channel.mkdir(parents=True)
        (root / "abipin.toml").write_text(CONFIG)
        self.releases = {version: self.save_snapshot(version) for version in CAPSULES}

    def save_snapshot(self, version, platform=HOST, error=None):
        name = "lib-core" if version >= "1.5" else "lib"
        modules = {"lib.api": Module(True, CAPSULES[version], error=error)}
        path = self.root / f"{version}-{platform}.json"
        path.write_bytes(encode_snapshot(snapshot(modules, version, name, platform=platform)))
        return path

    def add(self, name, files=None, pin=LOOSE, version="1.0", **fields):
        depends = [pin] if isinstance(pin, str) else pin
        return add_conda(self.channel, name, version, depends, files, **fields)

    def add_rules(self, text):
        (self.root / "patches").mkdir(exist_ok=True)
        (self.root / "patches/reviewed.yaml").write_text(text)

    def publish(self):
        """Put lib's packages in the channel, one a year from 2010 on, for a solver to choose."""
        for year, version in enumerate(CAPSULES, start=2010):
            series = f"lib-core >={version},<{int(version[0]) + 1}"
            is_split = version >= "1.5"
            self.add("lib", None, [series] * is_split, version, timestamp=milliseconds(year))
            if is_split:
                self.add("lib-core", None, [], version, timestamp=milliseconds(year))

    def locate(self, subdir, filename):
        return self.channel / subdir / filename

    def plan(self, repodata=None, locate=None):
        self.repodata = repodata or unpatched_repodata(self.channel)
        project, locate = load_project(self.root), locate or self.locate
        served = provider_packages(self.repodata, locate, project.provider.names)
        catalog = catalog_of_channel(project, served, [*map(local_release, self.releases.values())])
        return plan_patches(project, self.repodata, locate, catalog)

    def pins(self, plan=None):
        """By name, each dependent's entries for the provider once it is patched."""
        instructions = (plan or self.plan()).instructions
        return {
            record["name"]: [
                entry
                for entry in (*record["depends"], *record.get("constrains", ()))
                if name_of(entry) in ("lib", "lib-core")
            ]
            for subdir, records in self.repodata.items()
            for _, record in records_of(apply_instructions(records, instructions[subdir]))
            if record["name"] not in ("lib", "lib-core")
        }
