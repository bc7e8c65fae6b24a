"""A release is blamed only by a control that differs from it in nothing else."""

from contextlib import nullcontext
from functools import partial

import pytest
from msgspec.structs import replace

from abipin.config.model import Provider
from abipin.confirm import import_pair as pair
from abipin.confirm.loading import Load
from abipin.contracts.needs import Needs
from abipin.packages.package import open_artifact
from abipin.sources.catalog import Candidate
from support.packages import build_wheel

OLD, NEW = "2018-01-01", "2024-01-01"


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    """With lamp 1, which is of late, where lamp 2, which is old, is the control."""

    def file(name, version, uploaded):
        wheel = build_wheel(tmp_path, name, version, {f"{name}/__init__.py": ""})
        return replace(open_artifact(wheel), uploaded=uploaded)

    def installers(packages, python, settings, channels, *days):
        return [partial(nullcontext, (packages[0].version, day)) for day in days if day]

    def judged(works, built=None):
        def load(runner, environment, plan):
            return [Load("user", () if works(*environment) else ("ImportError: no ErrorString",))]

        monkeypatch.setattr(pair, "load", load)
        one, two = (
            Candidate("lamp", each[0], (file("lamp", *each),), None, Provider(name="lamp"))
            for each in (("1", NEW), ("2", OLD))
        )
        return pair.import_pair(file("user", "1", built), Needs(), one, [two]).verdict

    monkeypatch.setattr(pair, "installers", installers)
    return judged


def test_a_third_package_of_another_day_is_not_held_against_a_release(verdict):
    assert verdict(lambda version, day: day == OLD) == "unknown"


def test_the_packages_of_the_consumers_day_are_tried(verdict):
    assert verdict(lambda version, day: day == OLD, built=OLD) == "ok"


def test_a_release_that_alone_differs_is_blamed(verdict):
    assert verdict(lambda version, day: version == "2") == "fails"
