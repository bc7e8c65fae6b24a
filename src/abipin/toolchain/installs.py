"""Installing a provider, and perhaps a consumer of it, so that they can be imported."""

import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from abipin.cache import cache_key, cache_root
from abipin.config.model import Provider
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.platforms import NOARCH, host_platform
from abipin.specs import name_of
from abipin.toolchain.conda import create_environment, python_specs
from abipin.toolchain.environments import Environment, throwaway_environment
from abipin.toolchain.runners import runner_for
from abipin.toolchain.shared_installs import Installer, kept

# An old release is first tried with the dependencies of its day, which a numpy 2 would not be.
_SAME_ERA = timedelta(days=30)
# No import reads these, and they can be a third of a wheel.
_ONLY_COMPILED = (".c", ".cpp", ".cxx", ".a", ".lib")


def installers(
    packages: Sequence[Artifact],
    python: str,
    settings: Provider,
    channels: Sequence[str] = (),
    *uploaded: str | None,
    on_demand: bool = False,
) -> list[Installer]:
    """The ways to install `packages`, the provider first, in the order that they are worth trying.

    A consumer's pin on the provider is ignored. `uploaded` has the packages' dates, in ISO 8601.
    The Python that they give is for `platform_of` the packages, whose runner runs it.
    `on_demand` gives quicker ways, for importing a few modules of one package.
    """
    installation = _Installation(packages, python, settings, channels or settings.channels)
    era = [(datetime.fromisoformat(each) + _SAME_ERA).isoformat() for each in uploaded if each]
    if on_demand:
        return installation.on_demand(era[0] if era else None)
    ways = [installation.way(installation.with_pip, date) for date in (*era, None)]
    # Last, because native dependencies can be gigabytes.
    if any(package.kind == "conda" for package in packages):
        ways.append(installation.way(installation.with_conda))
    return ways


def platform_of(packages: Sequence[Artifact]) -> str:
    """The platform that packages are installed for together."""
    return next((each.platform for each in packages if each.platform != NOARCH), host_platform())


@dataclass(frozen=True)
class _Installation:
    packages: Sequence[Artifact]
    python: str
    settings: Provider
    channels: Sequence[str]

    @contextmanager
    def with_pip(self, published_before: str | None) -> Iterator[Path]:
        """Install from the indexes. What pip would refuse, or could replace, is unpacked."""
        provider, *consumers = self.packages
        wanted = self._requirements
        with throwaway_environment(self.python, platform_of(self.packages)) as environment:
            install = partial(environment.install, published_before=published_before)
            is_installed = False
            if _is_installable_wheel(provider):
                try:  # with the provider, so that the others are versions that go with it
                    install([provider.path, *wanted])
                    is_installed = True
                except AbipinError:
                    if not consumers:
                        raise
            if not is_installed:
                self._install_others(environment, wanted, published_before)
            # What a consumer requires in place of this provider may have the same files.
            is_intact = is_installed and all(self._requires_provider(each) for each in consumers)
            for package in consumers if is_intact else self.packages:
                archives.unpack_site(package.path, environment.site_packages)
            yield environment.python

    def on_demand(self, published_before: str | None) -> list[Installer]:
        """Ways that pass uv's cache by, first without what only the settings require."""
        declared = self._others(self.packages[0].core.requires)
        lean = [declared] if self._is_lazy and declared != self._requirements else []
        return [self.way(self._unpacked, e, published_before) for e in (*lean, self._requirements)]

    @contextmanager
    def _unpacked(self, wanted: list[str], published_before: str | None) -> Iterator[Path]:
        [package] = self.packages
        with throwaway_environment(self.python, platform_of(self.packages)) as environment:
            self._install_others(environment, wanted, published_before)
            if self._is_lazy:
                _unpack_on_demand(package, environment.site_packages, wanted != self._requirements)
            else:
                archives.unpack_site(package.path, environment.site_packages)
            yield environment.python

    @property
    def _is_lazy(self) -> bool:
        package = self.packages[0]
        return package.kind == "wheel" and not runner_for(package.platform).emulator

    @contextmanager
    def with_conda(self) -> Iterator[Path]:
        depends = (text for each in self.packages if each.kind == "conda" for text in each.requires)
        wanted = self._others([*depends, *map(name_of, self.settings.import_requirements)])
        runner = runner_for(platform_of(self.packages))
        with scratch_folder(cache_root() / "scratch") as prefix:
            specs = [*python_specs(self.python), *wanted]
            create_environment(prefix, specs, self.channels, platform=runner.platform)
            python = runner.python_of(prefix)
            site = next(prefix.glob("[Ll]ib/**/site-packages"))
            for package in self.packages:
                for member in archives.members(package.path, links=True):
                    if member.link is not None:
                        member.link_in(prefix)
                    elif member.site_path:
                        member.copy_to(site / member.site_path)
                    elif package.kind == "conda" and not member.name.startswith("info/"):
                        member.copy_to(prefix / member.name)
            yield python

    def way(self, install: Callable[..., AbstractContextManager[Path]], *how: object) -> Installer:
        """An installer that stands in for any other with the same packages, settings and way."""
        paths = [each.path for each in self.packages]
        key = cache_key(paths, self.python, self.settings, [*self.channels], install.__name__, how)
        return partial(kept, key, partial(install, *how))

    @property
    def _requirements(self) -> list[str]:
        required = (text for package in self.packages for text in package.core.requires)
        undeclared = self.settings.undeclared_by(self.packages[0].version)
        return self._others([*self.settings.import_requirements, *undeclared, *required])

    def _install_others(
        self, environment: Environment, wanted: Sequence[str], published_before: str | None
    ) -> None:
        environment.install(wanted, published_before=published_before)
        if wanted:  # one of them may have brought another release of the provider
            environment.uninstall(self._own_names)

    @property
    def _own_names(self) -> set[str]:
        names = (*self.settings.names, *(package.name for package in self.packages))
        return set(map(canonicalize_name, names))

    def _requires_provider(self, consumer: Artifact) -> bool:
        return len(self._others(consumer.core.requires)) < len(consumer.core.requires)

    def _others(self, requirements: Sequence[str]) -> list[str]:
        return [
            text for text in requirements if canonicalize_name(name_of(text)) not in self._own_names
        ]


def _unpack_on_demand(wheel: Artifact, site: Path, is_lean: bool) -> None:
    """Unpack what Python may read. A hook unpacks each extension module as it is imported."""
    deferred = {}
    for member in archives.members(wheel.path):
        if member.site_path in wheel.module_paths:
            replace(member, opener=io.BytesIO).copy_to(site / member.path)
            deferred[str((site / member.path).resolve())] = member.name
        elif member.site_path and not member.name.endswith(_ONLY_COMPILED):
            member.copy_to(site / member.site_path)
    shutil.copyfile(Path(__file__).with_name("on_demand.py"), site / "_abipin_on_demand.py")
    start = (
        f"import _abipin_on_demand as hook; hook.watch{(str(wheel.path), deferred, is_lean)!a}\n"
    )
    (site / "0-abipin.pth").write_text(start, encoding="ascii")  # before the wheel's own


def _is_installable_wheel(artifact: Artifact) -> bool:
    """Whether it is a wheel under its own name. Installers refuse one that has been renamed."""
    try:
        return parse_wheel_filename(artifact.path.name)[0] == artifact.name
    except InvalidWheelFilename:
        return False
