"""The rules and the repodata that a patch command was given.

The audit is imported on use. Running rules on a repodata file must start quickly.
"""

import gc
import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.channel.repodata import (
    Repodata,
    scan_repodata,
)
from abipin.channel.sources import channel_files, checked_subdir, declared_subdir
from abipin.errors import AbipinError
from abipin.patches.rules import rule_files
from abipin.platforms import NOARCH
from abipin.process import redact
from abipin.progress import caution
from abipin.text import with_fix

if TYPE_CHECKING:
    from abipin.auditing.model import PatchPlan
    from abipin.config.model import Project
    from abipin.sources.channels import Locate


Sources = Iterable[tuple[str, Repodata]]  # by subdir


@dataclass(frozen=True)
class PatchInputs:
    """The rules and the repodata that a command was given. What is None is the project's."""

    project: "Callable[[], Project]"
    rules: Path | None = None
    repodata: Path | None = None
    channel: str | None = None
    subdirs: Sequence[str] = ()
    warn: Callable[[str], None] = caution

    @property
    def has_repodata(self) -> bool:
        """Whether the user has said which repodata to patch."""
        return self.repodata is not None or self.channel is not None or bool(self.subdirs)

    @property
    def wants_evidence(self) -> bool:
        """Whether the patch is the project's whole one, which needs a channel's files."""
        return self.rules is None and self.repodata is None

    @property
    def where(self) -> str:
        """The repodata, as the user named it."""
        return redact(str(self.channel or self.repodata or "the project's channels"))

    def command(self, name: str, *more: object) -> str:
        """The command line of `abipin patch NAME` on these inputs, as code in a sentence."""
        given = {"--rules": self.rules, "--repodata": self.repodata, "--channel": self.channel}
        given["--project"] = os.environ.get("ABIPIN_PROJECT")
        options = [*given.items(), *(("--subdir", each) for each in self.subdirs)]
        words = [word for option in options if option[1] is not None for word in option]
        return f"`{redact(shlex.join(map(str, ['abipin', 'patch', name, *words, *more])))}`"

    def with_noarch(self) -> "PatchInputs":
        """The inputs with a channel's noarch, whose files are installed on every platform."""
        is_part = self.channel and self.subdirs
        return replace(self, subdirs=(*self.subdirs, NOARCH)) if is_part else self

    def rules_folder(self) -> Path:
        """The rules that the user named, or else the project's."""
        if self.rules is None:
            return self.project().root / "patches"
        if not rule_files(self.rules):
            cause = f"{self.rules}: holds no .yaml or .yml file"
            raise AbipinError(cause, "name the folder of the rules")
        return self.rules

    def sources(self, read: Callable[[Path], Repodata] = scan_repodata) -> Sources:
        """Each subdir with its repodata, read one at a time."""
        if (self.channel is None) == (self.repodata is None):
            cause = "two sources of repodata are named" if self.channel else "no repodata is named"
            raise AbipinError(cause, "give either --repodata or --channel")
        if self.repodata is None:
            files = channel_files(str(self.channel), self.subdirs)
            return ((subdir, read(path)) for subdir, path in files.items())
        if len(self.subdirs) > 1:
            raise AbipinError("--repodata holds one subdir", "give --subdir once")
        records = read(self.repodata)
        declared = declared_subdir(records)
        chosen = checked_subdir(self.subdirs[0]) if self.subdirs else declared
        if chosen is None:
            raise AbipinError(f"{self.repodata}: does not name its subdir", "give --subdir")
        if declared not in (None, chosen):
            self.warn(f"{self.repodata} is for {declared}, not {chosen}")
        return [(chosen, records)]

    def plan(
        self,
        unpatched: Mapping[str, Repodata],
        names: Collection[str] | None = None,
        locate: "Locate | None" = None,
        *,
        for_proof: bool = False,
    ) -> "PatchPlan":
        """Plan the patch that a release would give the channel, or the packages `names` in it.

        What it cannot settle is a warning, unless a proof is to report that.
        """
        from abipin.auditing.targets import channel_locator
        from abipin.config.promises import require_reasons
        from abipin.patching.plan import plan_packages

        require_reasons(self.project())
        locate = locate or channel_locator(str(self.channel), unpatched)
        plan = plan_packages(self.project(), unpatched, locate, names)
        for each in plan.exemptions:
            self.warn(f"{each.file} is exempt from {each.rule}. {each.reason}")
        for finding in () if for_proof else plan.findings:
            self.warn(f"{finding.module}: {with_fix(finding.cause, finding.fix)}")
        return plan


@contextmanager
def without_collector() -> Iterator[None]:
    """Records hold no cycles, and looking for them would take a quarter of the run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
