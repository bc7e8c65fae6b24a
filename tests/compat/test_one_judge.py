"""check, audit, doctor, the dependents' trial and the remedy give one verdict on a pair."""

import dataclasses
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.version import Version

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.refs import Selection
from abipin.artifacts.releases import Release
from abipin.auditing import evidence
from abipin.auditing.run import audit_target, find_target
from abipin.channel.index import index_channel
from abipin.compat import needs as reading
from abipin.compat.check import check
from abipin.compat.needs import read_job
from abipin.compat.pair import Fit
from abipin.compat.snapshots import Candidate, local_release
from abipin.config.building import PublishedConsumer
from abipin.config.model import Line, Project, Provider
from abipin.contracts.cython import Cython
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import ExtensionType, Module, encode_snapshot
from abipin.doctor import diagnose as doctor
from abipin.doctor import pairs as doctors_pairs
from abipin.doctor import releases as doctors_releases
from abipin.doctor import remedy
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.errors import AbipinError
from abipin.findings import verdict_of
from abipin.platforms import host_python
from abipin.progress import silent
from abipin.trials.dependents import check_dependent
from support.cython import snapshot
from support.packages import HOST, add_conda, write_files

NAME, OTHER_PYTHON = "ns-core", "3.7"
OTHER_PLATFORM = "linux-aarch64" if HOST != "linux-aarch64" else "linux-64"
NEEDS = {
    "function": Need("ns.core.api", "area", "function", "int (double)"),
    "type": Need("ns.core.api", "Circle", "type", size=40, check="warn"),
    "neighbour": Need("ns.extra.api", "f", "function", "int ()"),
}
EXTRA = snapshot({"ns.extra.api": Module(True, {"f": "int ()"})}, name="ns-extra")
SAME = Module(True, {"area": "int (double)"}, {"Circle": ExtensionType(40)})
RELEASES = {
    "same": {"ns.core.api": SAME},
    "signature": {"ns.core.api": msgspec.structs.replace(SAME, capsules={"area": "int (float)"})},
    "no capsules": {"ns.core.api": msgspec.structs.replace(SAME, capsules=None)},
    "grown": {"ns.core.api": msgspec.structs.replace(SAME, types={"Circle": ExtensionType(48)})},
    "shrunk": {"ns.core.api": msgspec.structs.replace(SAME, types={"Circle": ExtensionType(32)})},
    "moved": {"ns.core.other": SAME},
    "not importable": {"ns.core.api": Module(True, error="ImportError: libnative.so.1")},
}

pytestmark = pytest.mark.portable


@dataclasses.dataclass(frozen=True)
class Case:
    release: str
    needs: frozenset
    requires_neighbour: bool = False
    has_unread: bool = False
    python: str = host_python()
    platform: str = HOST


CASES = st.builds(
    Case,
    st.sampled_from(sorted(RELEASES)),
    st.frozensets(st.sampled_from(sorted(NEEDS)), min_size=1),
    st.booleans(),
    st.booleans(),
    st.sampled_from([host_python(), OTHER_PYTHON]),
    st.sampled_from([HOST, OTHER_PLATFORM]),
)


@pytest.fixture
def spelt_out(offline, monkeypatch):
    """A module's bytes are its needs as JSON, and are read in this process."""

    def in_process(jobs):
        return list(map(read_job, jobs))

    monkeypatch.setattr(
        Cython, "needs", lambda self, binary: msgspec.json.decode(binary.data, type=Needs)
    )
    monkeypatch.setattr(reading, "read_apart", in_process)
    monkeypatch.setattr(evidence, "read_apart", in_process)


class Pairing:
    """One case, as the files that each of the five callers takes."""

    def __init__(self, case, folder):
        self.case, self.folder = case, folder
        self.project = Project(Provider(NAME), {"1": Line()})
        self.release = snapshot(RELEASES[case.release], "1.1", NAME)
        self.saved = write_files(folder, {"1.1.json": encode_snapshot(self.release)}) / "1.1.json"
        unread = (Unread("user", "it is packed"),) if case.has_unread else ()
        needs = Needs(tuple(NEEDS[name] for name in sorted(case.needs)), unread=unread)
        self.files = {"user.so": msgspec.json.encode(needs)}
        self.requires = (NAME, "ns-extra") if case.requires_neighbour else (NAME,)
        self.package = add_conda(
            folder / "channel",
            "user",
            "1",
            self.requires,
            self.files,
            python=case.python,
            subdir=case.platform,
        )

    def by_check(self):
        selection = Selection(project=self.project)
        return check(str(self.package), [str(self.saved)], selection).results[0].verdict

    def by_audit(self):
        index_channel(self.folder / "channel")
        target = find_target(Selection(project=self.project), None, str(self.folder / "channel"))
        [judgement] = audit_target(target, against=[str(self.saved)]).judgements
        return judgement.fits[Version("1.1")].verdict

    def by_trial(self):
        candidate = Candidate(
            NAME, "1.1", (local_release(self.saved),), host_python(), self.project.provider
        )
        listed = PublishedConsumer("user", Version("1.0"))
        try:
            done = check_dependent(self.project, listed, open_artifact(self.package), candidate)
        except AbipinError:
            return "unknown"
        return {"passed": "ok", "skipped": "unknown"}.get(done.status) or verdict_of(done.findings)

    def by_doctor(self, monkeypatch):
        """Its verdict, with the environment and the pairs that it found."""
        offers = {NAME: self.release, "ns-extra": EXTRA}
        packages = [
            InstalledPackage(
                "user", "1", self.folder, ("user.so",), self.requires, platform=self.case.platform
            )
        ]
        for name in self.requires:
            files = {f"{module.replace('.', '/')}.so": b"{}" for module in offers[name].modules}
            packages.append(
                InstalledPackage(name, "1.0", write_files(self.folder, files), (*files,))
            )
        write_files(self.folder, self.files)
        environment = InstalledEnvironment(
            Path("python"), self.case.python, self.folder, (*packages,)
        )
        nothing = snapshot({}, name="user")
        monkeypatch.setattr(
            doctors_pairs, "take_snapshot", lambda package, *_: offers.get(package.name, nothing)
        )
        pairs = doctor.diagnose(self.project, environment, ["user"]).pairs
        own = [pair for pair in pairs if pair.provider is None or pair.provider.name == NAME]
        return verdict_of(each for pair in own for each in pair.fit.findings), environment, own

    def remedy_fits(self, environment, pair, monkeypatch):
        """Whether the release would be advised in place of an installed one that fails."""
        file = msgspec.structs.replace(local_release(self.saved), python=None)
        monkeypatch.setattr(
            doctors_releases, "releases", lambda *_: [Release(NAME, "1.1", (file,))]
        )
        broken = dataclasses.replace(pair, fit=Fit(NAME, "1.0", "fails"))
        return remedy.remedies(self.project, environment, [broken], silent)[0].checked


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(CASES)
def test_all_five_callers_agree(spelt_out, tmp_path_factory, monkeypatch, case):
    pairing = Pairing(case, tmp_path_factory.mktemp("pair"))
    verdict = pairing.by_check()
    by_doctor, environment, pairs = pairing.by_doctor(monkeypatch)
    assert (pairing.by_audit(), pairing.by_trial(), by_doctor) == (verdict,) * 3
    for pair in (each for each in pairs if each.provider):
        assert pairing.remedy_fits(environment, pair, monkeypatch) == (verdict == "ok")


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (Case("same", {"function", "neighbour"}, requires_neighbour=True), "ok"),
        (Case("same", {"function", "neighbour"}), "fails"),
        (Case("same", {"function"}, has_unread=True), "unknown"),
        (Case("same", {"function"}, python=OTHER_PYTHON), "ok"),
        (Case("same", {"type"}, python=OTHER_PYTHON), "unknown"),
        (Case("signature", {"function", "type"}, python=OTHER_PYTHON), "fails"),
        (Case("same", {"function"}, platform=OTHER_PLATFORM), "unknown"),
        (Case("shrunk", {"type"}, platform=OTHER_PLATFORM), "unknown"),
        (Case("signature", {"function"}, platform=OTHER_PLATFORM), "fails"),
        (Case("grown", {"type"}), "risky"),
    ],
)
def test_the_verdict_that_they_agree_on_is_the_right_one(spelt_out, tmp_path, case, verdict):
    assert Pairing(case, tmp_path).by_check() == verdict
