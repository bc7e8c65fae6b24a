"""The kinds of string that abipin.toml holds, each checked and normalised as it is read."""

import re
from collections.abc import Callable, Collection
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from abipin.findings import RULES
from abipin.platforms import PLATFORMS
from abipin.text import suggest


def matching(pattern: str, kind: str, fix: str) -> Callable[[str], str]:
    """A parser that accepts the texts which match `pattern`."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"'{text}' is not {kind}; {fix}")
        return text

    return parse


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise ValueError(f"'{text}' is not a version; write it like 1.2.3") from None


def _versions(text: str) -> SpecifierSet:
    bare = re.match(r"\s*v?\d", text)
    try:
        return SpecifierSet(f"=={text}" if bare else text, prereleases=True)
    except InvalidSpecifier:
        raise ValueError(f"'{text}' is not a range; write it like >=1.2,<1.4") from None


def _package_name(text: str) -> str:
    try:
        return canonicalize_name(text, validate=True)
    except InvalidName:
        raise ValueError(f"'{text}' is not a package name; use letters, digits and '-'") from None


def _requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"'{text}' is not a requirement; write it like name>=1.2") from None
    return text


def _pin(text: str) -> str:
    if not re.fullmatch(r">=\d[\w.]*(,<\d[\w.]*)?", text.replace(" ", "")):
        raise ValueError(f"'{text}' is not a floor and a cap; write it like >=1.2,<2")
    return text.replace(" ", "")


def _one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"cannot be {text!r}; {suggest(text, choices)}")
        return text

    parse.choices = list(choices)  # type: ignore[attr-defined]  # for the JSON Schema
    return parse


def _reason(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; say why")
    return " ".join(text.split())


ReleaseVersion = Annotated[Version, _version]
VersionSpecifier = Annotated[SpecifierSet, _versions]
PackageName = Annotated[str, _package_name]
PipRequirement = Annotated[str, _requirement]
FloorAndCap = Annotated[str, _pin]
PythonName = Annotated[str, matching(r"3\.\d{1,2}t?", "a Python", "write it like 3.12 or 3.14t")]
LineName = Annotated[str, matching(r"\d+(\.\d+)*", "a line", "name it by its leading numbers")]
Reason = Annotated[str, _reason]
PlatformName = Annotated[str, _one_of(PLATFORMS)]
RuleId = Annotated[str, _one_of(RULES)]
