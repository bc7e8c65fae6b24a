"""Random sequences of what maintainers and their neighbours do to a destination.

Wheels are really gated and tried. Their conda packages are packed by hand, which takes a
thousandth of the time that a builder does.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from collections import Counter
from unittest import mock

import requests
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.config.load import load_project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.pipeline import repair as repairing
from abipin.pipeline.deploy import deploy
from abipin.pipeline.prepare import BuildOptions, prepare
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.specs import admits
from support.packages import HOST, add_conda
from support.servers import make_bucket, s3_client
from support.site import ACCEPTED, BOUNDARY, Site, family_of

VERSIONS = st.sampled_from(["1.0.0", "1.0.1", "1.1.0", "1.1.1"])
KILLS = st.none() | st.integers(1, 14)
# The real command, which dies just before its Nth write to the folder or the bucket.
KILLED = """
import os, signal, sys
from abipin.cli import main

site, left = os.path.abspath("site"), int(sys.argv.pop(1))

def count(event, arguments):
    global left
    in_folder = event in ("os.rename", "os.remove") and str(arguments[0]).startswith(site)
    in_bucket = event == "http.client.send" and str(arguments[1])[2:6] in ("PUT ", "DELE")
    if in_bucket or (in_folder and os.path.exists(arguments[0])):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
main()
"""


class BucketSite(Site):
    """The same in a bucket, which has no index. Its `channel` folder is only an outbox."""

    def __init__(self, root, toy, s3):
        self.client, self.bucket = s3_client(s3), f"bucket-{root.name.replace('_', '-')}"
        self.url = f"{s3}/{self.bucket}/conda"
        make_bucket(s3, self.bucket)
        table = f'kind = "s3"\nname = "{self.bucket}/conda"\nurl = "{s3}"\nread_url = "{self.url}"'
        super().__init__(root, toy, f"[destinations.site.channel]\n{table}\n")

    def upload_outbox(self):
        for path in self.channel.rglob("[!.]*.*"):
            key = f"conda/{path.relative_to(self.channel)}"
            self.client.put_object(Bucket=self.bucket, Key=key, Body=path.read_bytes())
        shutil.rmtree(self.channel)

    def served(self):
        if (self.channel / HOST / "repodata.json").exists():
            return super().served()
        return json.loads(requests.get(f"{self.url}/{HOST}/repodata.json").content)

    def lose_manifest(self):
        self.client.delete_object(Bucket=self.bucket, Key="conda/manifest.json")


def play(new_site, *, runs, steps, chosen_seed):
    """Play `runs` sequences, each on a `new_site()`. Returns how the operations ended."""
    endings = Counter()
    limits = settings(
        max_examples=runs,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # a step takes a second, so shrinking would take hours
        suppress_health_check=list(HealthCheck),
    )

    @seed(chosen_seed)
    class Seeded(Operations):
        def __init__(self):
            super().__init__(new_site(), endings)

    run_state_machine_as_test(Seeded, settings=limits)
    return endings


class Operations(RuleBasedStateMachine):
    def __init__(self, site, endings):
        super().__init__()
        self.site, self.endings, self.in_bucket = site, endings, isinstance(site, BucketSite)
        self.staged, self.families, self.withdrawn, self.dependents = set(), set(), set(), {}
        site.add_foreign_data()
        self.arrive()

    @initialize(declared=st.sampled_from([BOUNDARY, ACCEPTED]))
    def start(self, declared):
        """Begin with a release and its dependent, so that few steps are spent on getting there."""
        self.release("1.0.0", None)
        self.upload_dependent(0)
        self.site.configure(declared)

    @rule(version=VERSIONS, to=st.sampled_from(["site", None]))
    def build(self, version, to):
        with self.ending("build"):
            self.stage(self.destination(to), Version(version))

    @precondition(lambda self: self.staged)
    @rule(which=st.integers(0, 3), kill=KILLS)
    def publish(self, which, kill):
        self.send(sorted(self.staged)[which % len(self.staged)], kill)

    @rule(version=VERSIONS, kill=KILLS)
    def release(self, version, kill):
        self.build(version, "site")
        self.send(version, kill)

    @rule(kill=KILLS)
    def publish_patches(self, kill):
        self.do("patch", kill, ["publish", "--patches-only"], lambda to: deploy(to, None))

    @rule(version=VERSIONS, undo=st.booleans(), kill=KILLS)
    def withdraw(self, version, undo, kill):
        request = WithdrawalRequest(Version(version), "A test.", undo=undo)
        words = ["withdraw", version, "--yes", *(["--undo"] if undo else ["--reason", "A test."])]
        self.withdrawn -= {version} if undo else set()
        name = "undo" if undo else "withdraw"
        if self.do(name, kill, words, lambda to: withdraw(to, request, force=True)) and not undo:
            self.withdrawn.add(version)

    @rule()
    def repair(self):
        self.site.configure(BOUNDARY)

        def stage(destination, rebuild, progress):
            self.stage(destination, rebuild.version)

        with mock.patch.object(repairing, "_stage", stage), self.ending("repair"):
            repairing.repair(self.destination(), Version("1.1.0"))

    @rule(declared=st.sampled_from(["", BOUNDARY, ACCEPTED]), broken=st.none() | VERSIONS)
    def edit_config(self, declared, broken):
        self.site.configure(declared, line=f'broken = {{ "{broken}" = "No." }}' if broken else "")

    @rule(which=st.integers(0, 1))
    def upload_dependent(self, which):
        """Someone uploads what they built against a release that is out, with a loose pin."""
        family = sorted(self.families)[which % len(self.families)]
        name = f"user{len(self.dependents)}"
        self.site.add_dependent(name, "1.0.0" if family == "1.0" else "1.1.0")
        self.dependents[name] = family
        self.arrive()

    @rule()
    def lose_manifest(self):
        self.site.lose_manifest()

    @rule(library_too=st.booleans())
    def lose_cache_and_patch(self, library_too):
        """As on a new machine, which may lack a library that the provider loads."""
        self.site.lose_cache()
        if library_too:
            self.site.no_library.touch()
        self.publish_patches(None)
        self.site.no_library.unlink(missing_ok=True)
        self.site.lose_cache()

    @invariant()
    def no_dependent_can_get_a_release_that_breaks_it(self):
        records = self.site.records()
        releases = [version for name, version in records if name == "toy"]
        self.families.update(map(family_of, releases))
        for name, family in self.dependents.items():
            pins = records.get((name, "1"), {"depends": ["toy <0"]})["depends"]
            admitted = [each for each in releases if all(admits(pin, each) for pin in pins)]
            assert set(map(family_of, admitted)) <= {family}, (name, pins)

    @invariant()
    def nothing_withdrawn_is_on_offer(self):
        offered = {version for name, version in self.site.records() if name == "toy"}
        assert not self.withdrawn & (offered | self.site.offered_wheels())

    @invariant()
    def nothing_foreign_has_changed(self):
        self.site.assert_foreign_data_is_whole()
        if not self.in_bucket:
            self.site.assert_foreign_links_are_whole()

    def arrive(self):
        if self.in_bucket:
            self.site.upload_outbox()

    def destination(self, to="site"):
        return Destination(load_project(self.site.root), OutputDir(self.site.root / "dist"), to)

    def stage(self, destination, version):
        options, project = BuildOptions(kinds=("wheel",)), destination.project
        prepared = prepare(destination, version, self.site.wheels(str(version)), (), options)
        if prepared.refusal:
            raise prepared.refusal
        number, exports = project.record(version).build_number, run_exports(project, version)
        fields = {"build": str(number), "build_number": number, "run_exports": {"weak": exports}}
        files = self.site.files(str(version))
        package = add_conda(self.site.root / "built", "toy", str(version), [], files, **fields)
        destination.out.stage(open_artifact(package), [each.check for each in prepared.outcomes])
        self.staged.add(str(version))

    def send(self, version, kill):
        words = ["publish", version, "--allow", "incomplete"]
        self.do(
            "publish", kill, words, lambda to: deploy(to, Version(version), allow=["incomplete"])
        )
        self.families.update(family_of(v) for name, v in self.site.records() if name == "toy")

    def do(self, name, kill, words, call):
        """Run a command, or with `kill` have it die at that write; say whether it succeeded."""
        if kill is None:
            with self.ending(name):
                call(self.destination())
                return True
            return False
        command = [sys.executable, "-c", KILLED, str(kill), *words, "--to", "site"]
        done = subprocess.run(command, cwd=self.site.root, capture_output=True, text=True)
        assert "unexpected error" not in done.stderr and "Traceback" not in done.stderr, done.stderr
        self.endings[
            name, {0: "done", 1: "refused", 2: "refused"}.get(done.returncode, "killed")
        ] += 1
        return done.returncode == 0

    @contextlib.contextmanager
    def ending(self, name):
        try:
            yield
            self.endings[name, "done"] += 1
        except AbipinError:
            self.endings[name, "refused"] += 1
