"""Random sequences of what maintainers and their neighbours do to a destination.

Wheels are really gated and tried. Their conda packages are packed by hand, which takes a
thousandth of the time that a builder does. A second project, `other`, shares the destination.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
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

from abipin.channel.repodata import records_of
from abipin.config.load import load_project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.manifest.served import pins_of
from abipin.packages.package import open_artifact
from abipin.pipeline import repair as repairing
from abipin.pipeline.cell import BuildOptions
from abipin.pipeline.deploy import deploy
from abipin.pipeline.prepare import prepare
from abipin.pipeline.restore import restore
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.publish.unfinished import unfinished
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.specs import admits, name_of
from abipin.versions import reaches
from support.packages import HOST, add_conda
from support.publishing import Neighbour
from support.servers import make_bucket, s3_client
from support.site import ACCEPTED, BOUNDARY, Site, family_of

# 1.1.0 changes a signature. 1.2.0 has the same binaries, so only its declaration tells of a break.
RELEASES = ["1.0.0", "1.0.1", "1.1.0rc1", "1.1.0", "1.1.1", "1.2.0"]
VERSIONS = st.sampled_from(RELEASES)
UNSEEN = BOUNDARY.replace("1.1.0", "1.2.0")
CHECKOUTS = ["", ACCEPTED, BOUNDARY, BOUNDARY + UNSEEN]  # the first ones are out of date
OTHERS = ["1.1", "1.2"]  # the second has a boundary
LABEL = "label/rc"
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

    def served(self, name="repodata.json", label=""):
        if (self.channel / HOST / "repodata.json").exists():
            return super().served(name, label)
        answer = requests.get("/".join(filter(None, (self.url, label, HOST, name))))
        return json.loads(answer.content) if answer.ok else {}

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


def is_past(version, boundary):
    return reaches(Version(version), Version(boundary))


class Operations(RuleBasedStateMachine):
    def __init__(self, site, endings):
        super().__init__()
        self.site, self.endings, self.in_bucket = site, endings, isinstance(site, BucketSite)
        self.staged, self.withdrawn, self.dependents = set(), set(), {}
        self.bound = set()  # the boundaries that the destination was published with
        self.admitted = {}  # by dependent, the releases that its served pins let in
        self.is_manifest_lost = False
        shared = site.destination if self.in_bucket else site.folder
        self.other, self.others_offered = Neighbour(site.root / "other", shared), set()
        site.add_foreign_data()
        self.arrive()

    @initialize(declared=st.sampled_from(CHECKOUTS[1:]), then=st.lists(VERSIONS, max_size=2))
    def start(self, declared, then):
        """Begin with releases and a dependent, so that few steps are spent on getting there."""
        self.release("1.0.0", None)
        for version in OTHERS:
            self.other_releases(version)
        self.upload_dependent(0)
        self.site.configure(declared)
        for version in then:
            self.release(version, None)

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
        if self.send(version, kill):
            with mock.patch.object(repairing, "_stage", self.restage), self.ending("rebuild"):
                due = repairing.outdated_by_boundaries(self.destination(), Version(version))
                list(repairing.rebuilt(self.destination(), due, ()))
                assert not self.crossing(self.declared())

    @rule(kill=KILLS)
    def publish_patches(self, kill):
        if self.do("patch", kill, ["publish", "--patches-only"], lambda to: deploy(to, None)):
            self.bound |= self.declared()

    @precondition(lambda self: self.bound - self.declared())
    @rule()
    def lift(self):
        with self.ending("lift"):
            deploy(self.destination(), None, allow=["lifting"])
            self.bound = self.declared()
            self.forget_pins_on("toy")

    @precondition(lambda self: self.offered("toy"))
    @rule(which=st.integers(0, 5), kill=KILLS)
    def withdraw(self, which, kill):
        offered = sorted(self.offered("toy") | self.offered("toy", LABEL), reverse=True)
        version = offered[which % len(offered)]
        request = WithdrawalRequest(Version(version), "A test.")
        words = ["withdraw", version, "--yes", "--reason", "A test."]
        if self.do("withdraw", kill, words, lambda to: withdraw(to, request, force=True)):
            self.withdrawn.add(version)

    @precondition(lambda self: self.withdrawn)
    @rule(which=st.integers(0, 3), kill=KILLS)
    def undo(self, which, kill):
        version = sorted(self.withdrawn)[which % len(self.withdrawn)]
        request = WithdrawalRequest(Version(version), undo=True)
        self.withdrawn.remove(version)
        if self.do("undo", kill, ["withdraw", version, "--undo"], lambda to: restore(to, request)):
            self.bound |= self.declared()

    @rule()
    def repair(self):
        self.site.configure(BOUNDARY)
        with mock.patch.object(repairing, "_stage", self.restage), self.ending("repair"):
            repairing.repair(self.destination(), Version("1.1.0"))
            self.bound |= self.declared()
            assert not self.crossing(self.declared())

    @rule(declared=st.sampled_from(CHECKOUTS), broken=st.none() | VERSIONS)
    def check_out(self, declared, broken):
        self.site.configure(declared, line=f'broken = {{ "{broken}" = "No." }}' if broken else "")

    @precondition(lambda self: self.offered("toy"))
    @rule(which=st.integers(0, 5))
    def upload_dependent(self, which):
        """Someone uploads what they built against a release of each project, with loose pins."""
        offered, name = sorted(self.offered("toy")), f"user{len(self.dependents)}"
        self.dependents[name] = offered[which % len(offered)]
        self.site.add_dependent(name, self.dependents[name], also=["other >=1,<2"], host=True)
        self.other.cap(name)
        self.arrive()

    @precondition(lambda self: self.may_other_index())
    @rule(version=st.sampled_from(OTHERS))
    def other_releases(self, version):
        with self.ending("other's release"):
            if self.other.release(version).published:
                self.others_offered.add(version)

    @precondition(lambda self: self.may_other_index())
    @rule(lifting=st.booleans())
    def other_patches(self, lifting):
        with self.ending("other's patch"):
            self.other.lift() if lifting else self.other.patch()

    @precondition(lambda self: self.may_other_index())
    @rule(undo=st.booleans())
    def other_withdraws(self, undo):
        request = WithdrawalRequest(Version(OTHERS[1]), "A test.", undo=undo)
        destination = self.other.destination("site")
        with self.ending("other's withdrawal"):
            restore(destination, request) if undo else withdraw(destination, request, force=True)
            (self.others_offered.add if undo else self.others_offered.discard)(OTHERS[1])

    @rule()
    def lose_manifest(self):
        self.site.lose_manifest()
        self.bound, self.is_manifest_lost = set(), True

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
        offered = self.offered("toy") | self.offered("toy", LABEL)
        for name, admitted in self.admitted_now().items():
            built = self.dependents[name]
            for version in (each for each in offered if ("toy", each) in admitted):
                assert family_of(version) == family_of(built), (name, version)
                for boundary in self.bound:
                    assert is_past(version, boundary) == is_past(built, boundary), (name, version)
            if OTHERS[1] in self.offered("other") and not self.is_manifest_lost:
                assert ("other", OTHERS[1]) not in admitted, name

    @invariant()
    def no_cap_is_lifted_without_the_flag(self):
        now = self.admitted_now()
        for name in now.keys() & self.admitted.keys():
            assert now[name] <= self.admitted[name], name
        self.admitted |= now

    @invariant()
    def no_served_run_exports_cross_a_boundary_unless_status_says_so(self):
        if crossing := self.crossing(self.bound):
            said = {each.split()[0] for each in unfinished(self.destination(), None)}
            assert crossing <= said

    @invariant()
    def nothing_withdrawn_is_on_offer(self):
        offered = self.offered("toy") | self.offered("toy", LABEL) | self.site.offered_wheels()
        assert not self.withdrawn & offered

    @invariant()
    def the_other_project_offers_what_it_chose_to(self):
        assert self.offered("other") == self.others_offered

    @invariant()
    def nothing_foreign_has_changed(self):
        self.site.assert_foreign_data_is_whole()
        if not self.in_bucket:
            self.site.assert_foreign_links_are_whole()

    def offered(self, name, label=""):
        records = records_of(self.site.served(label=label))
        return {each["version"] for _, each in records if each["name"] == name}

    def admitted_now(self):
        """By listed dependent, the releases that its pins let in, whether or not they are out."""
        releases = [*(("toy", each) for each in RELEASES), *(("other", each) for each in OTHERS)]
        return {
            name: {
                (package, version)
                for package, version in releases
                if all(admits(p, version) for _, p in pins_of(record) if name_of(p) == package)
            }
            for (name, _), record in self.site.records().items()
            if name in self.dependents
        }

    def forget_pins_on(self, package):
        for name, admitted in self.admitted_now().items():
            lifted = {each for each in admitted if each[0] == package}
            self.admitted[name] = self.admitted.get(name, admitted) | lifted

    def declared(self):
        return {str(each.version) for each in load_project(self.site.root).breaks}

    def crossing(self, boundaries):
        """The releases on offer whose latest build exports a pin across one of the boundaries."""
        project, latest = load_project(self.site.root), {}
        for label in ("", LABEL):
            exports = dict(records_of(self.site.served("run_exports.json", label)))
            records = records_of(self.site.served(label=label))
            for filename, each in sorted(records, key=lambda pair: pair[1]["build_number"]):
                if each["name"] == "toy" and not project.is_broken(Version(each["version"])):
                    [latest[each["version"]]] = exports[filename]["run_exports"]["weak"]
        return {
            version
            for version, pin in latest.items()
            if any(not is_past(version, each) and admits(pin, each) for each in boundaries)
        }

    def may_other_index(self):
        """With the manifest lost, it cannot know that a new dependent needs toy's patch."""
        return not self.is_manifest_lost or self.admitted_now().keys() == self.dependents.keys()

    def restage(self, destination, rebuild):
        self.stage(destination, rebuild.version)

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
        call = partial(deploy, version=Version(version), allow=["incomplete"])
        if is_done := self.do("publish", kill, words, call):
            self.bound |= self.declared()
        return is_done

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
        return done.returncode == 0 or done.stdout.startswith("Not published")  # only its patch

    @contextlib.contextmanager
    def ending(self, name):
        try:
            yield
            self.endings[name, "done"] += 1
        except AbipinError:
            self.endings[name, "refused"] += 1
