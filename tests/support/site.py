"""A compiled provider `toy` with a destination `site`, which others use too.

1.0.x exports `int twice(int)`, and 1.1.x exports `long twice(long)`.
"""

import json
import shutil

from abipin.cache import cache_root
from abipin.channel.index import index_channel
from abipin.channel.repodata import records_of
from abipin.platforms import host_python
from abipin.sources.pages import anchors_in, linked_filename
from support import abipin
from support.cython import extension_module
from support.packages import (
    HOST,
    add_conda,
    build_wheel,
    instructions_for,
    rattler_build_recipe,
    write_files,
)

CONFIG = f"""\
[provider]
name = "toy"
channels = {{channels}}

[lines.1]
pythons = ["{host_python()}"]
platforms = ["{HOST}"]
"""
FOLDER = '[destinations.site]\nfolder = "site"\n'
BOUNDARY = '[[breaks]]\nversion = "1.1.0"\nkind = "boundary"\nreason = "A test."\n'
ACCEPTED = '[[accepted]]\nrule = "signature-changed"\nversions = ">=1"\nreason = "A test."\n'
LOOSE = "toy >=1.0,<2"
FOREIGN_LINKS = {
    "index.html": '<a href="otherpkg/">otherpkg</a>',
    "toy/index.html": '<a href="../old/toy-0.9-py3-none-any.whl" data-core-metadata="true">x</a>',
}


def toy_files(parent):
    """The files of two releases of a provider, and of a consumer built against each."""
    built = {}
    for version, kind in (("1.0", "int"), ("2.0", "long")):
        folder = parent / version
        declared = f"cdef {kind} twice({kind} value)"
        source = f"{declared}:\n    return 2 * value\n"
        built["toy", version] = extension_module(
            folder, "toy.api", source, declarations=f"{declared}\n"
        )
        built["user", version] = extension_module(
            folder, "user", "from toy.api cimport twice\nn = twice(2)\n"
        )
    return built


def family_of(version):
    """The key in the `toy` fixture of the binaries that a version has."""
    return "1.0" if version.startswith("1.0") else "2.0"


class Site:
    def __init__(self, root, toy, destination=FOLDER, channels=()):
        self.root, self.toy, self.destination = root, toy, destination
        self.channels = list(channels)
        self.folder = root / "site"
        self.channel, self.simple = self.folder / "channel", self.folder / "index/simple"
        self.no_library = root / "a library is missing"  # while it exists, toy does not import
        self.configure()

    def configure(self, *tables, line=""):
        text = "\n".join([CONFIG.format(channels=self.channels) + line, self.destination, *tables])
        write_files(self.root, {"abipin.toml": text})

    def files(self, version):
        guard = f"import os\nassert not os.path.exists({str(self.no_library)!r})\n"
        return self.toy["toy", family_of(version)] | {"toy/__init__.py": guard.encode()}

    def wheels(self, version):
        """A folder with the version's wheel."""
        return build_wheel(
            self.root / "wheels" / version, "toy", version, self.files(version)
        ).parent

    def run(self, *arguments, expect=0):
        return abipin(*arguments, cwd=self.root, expect=expect)

    def build(self, version, *options, expect=0):
        words = ("build", version, "--from", self.wheels(version), "--kind", "wheel")
        return self.run(*words, *options, expect=expect)

    def publish(self, *arguments, expect=0):
        return self.run("publish", *arguments, "--to", "site", "--allow=incomplete", expect=expect)

    def release(self, *versions):
        for version in versions:
            self.build(version, "--to", "site")
            self.publish(version)

    def add_package(self, version):
        """Put a conda package of the provider in the channel."""
        return add_conda(self.channel, "toy", version, files=self.files(version))

    def add_dependent(self, name="user", against="1.0.0", channel=None, also=(), host=False):
        """With `host`, the package records which release it was built against."""
        files = self.toy["user", family_of(against)]
        info = rattler_build_recipe({"toy": against}) if host else None
        return add_conda(channel or self.channel, name, "1", [LOOSE, *also], files, info)

    def add_foreign_data(self):
        """What another owner serves: a cap, a removal, a revocation, keys, links and pages."""
        app, malware, revoked, _ = (
            add_conda(self.channel, name, "1", ["lib"] if name == "app" else []).name
            for name in ("app", "malware", "revoked", "lib")
        )
        patch = instructions_for({app: {"depends": ["lib <2"]}}, remove=[malware], revoke=[revoked])
        index_channel(self.channel, {HOST: patch})
        served = self.served() | {"signatures": {app: {"key": "value"}}}
        served["info"]["motd"] = "theirs"
        (self.channel / HOST / "repodata.json.zst").unlink()
        derived = {"channeldata.json": "{}", f"{HOST}/index.html": "old"}
        write_files(self.channel, {f"{HOST}/repodata.json": json.dumps(served), **derived})
        write_files(self.simple, FOREIGN_LINKS)

    def served(self, name="repodata.json", label=""):
        path = self.channel / label / HOST / name
        return json.loads(path.read_text()) if path.exists() else {}

    def records(self):
        return {(r["name"], r["version"]): r for _, r in records_of(self.served())}

    def pin(self, name="user"):
        return self.records()[name, "1"]["depends"]

    def links(self, page="toy/index.html"):
        path = self.simple / page
        anchors = anchors_in(path.read_bytes()) if path.exists() else []
        return {linked_filename(each["href"].rstrip("/")): each for each in anchors}

    def offered_wheels(self):
        links = self.links().items()
        return {name.split("-")[1] for name, link in links if "data-yanked" not in link}

    def assert_foreign_data_is_whole(self):
        served, records = self.served(), self.records()
        assert records["app", "1"]["depends"] == ["lib <2"] and ("malware", "1") not in records
        assert records["revoked", "1"]["revoked"] is True
        assert served["info"]["motd"] == "theirs" and len(served["signatures"]) == 1

    def assert_foreign_links_are_whole(self):
        assert "otherpkg" in self.links("index.html")
        [old] = anchors_in(FOREIGN_LINKS["toy/index.html"].encode())
        assert self.links()["toy-0.9-py3-none-any.whl"] == old

    def lose_manifest(self):
        (self.folder / "manifest.json").unlink(missing_ok=True)

    def lose_cache(self, published=True):
        """Forget what imports showed, by default in the `published` snapshots too."""
        for folder in list(self.root.rglob("snapshots")) if published else ():
            shutil.rmtree(folder)
        for area in ("snapshots", "readings", "needs", "proofs", "listings", "metadata"):
            shutil.rmtree(cache_root() / area, ignore_errors=True)
