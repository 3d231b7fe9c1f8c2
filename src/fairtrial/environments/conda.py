"""Download runtimes, build tools and database servers that this machine lacks, from conda-forge.

No script of a package is run. Each program gets a folder of its own in the cache.
"""

import asyncio
import contextlib
import math
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.errors import BuildError, FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.redaction import without_url_passwords
from fairtrial.files.text import with_home_expanded
from fairtrial.files.yaml import load_document
from fairtrial.output.progress import Progress
from fairtrial.records.base import digest
from fairtrial.sandbox.base import Mount
from fairtrial.units import MIB

if TYPE_CHECKING:
    from rattler import Client, RepoDataRecord

CHANNEL = "conda-forge"
NO_DOWNLOADS = "none"
_PROGRAMS = "/opt/programs"
_SETTINGS_FILES = ("~/.condarc", "~/.mambarc", "~/.config/conda/.condarc", "/etc/conda/.condarc")
_IMAGE_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64"}
# What nearly every image has. The image itself is not asked.
_IMAGE_SYSTEM = {"__unix": "0", "__linux": "5.4", "__glibc": "2.28"}
_MIRROR_ADVICE = (
    "Install it yourself, or name a mirror of conda-forge in fairtrial.yaml: "
    "`tests: {download_from: URL}`."
)


class NotProvided(BuildError):
    """A program cannot be downloaded: downloads are off, or there is no such version."""


@dataclass(frozen=True)
class Program:
    """A downloaded package with all that it depends on. `folder` is its place on this machine."""

    package: str
    version: str
    folder: Path

    @property
    def prefix(self) -> str:
        """The folder in which jobs see it."""
        return _prefix(self.package, self.version)

    @property
    def mount(self) -> Mount:
        return Mount(self.folder, self.prefix)

    @property
    def pin(self) -> str:
        """What a task records, so that the same version is used wherever it runs."""
        return f"{self.package}={self.version}"


class Downloader:
    """Provides programs from `source`: conda-forge, a mirror's URL, or `none` for no downloads.

    With `image_architecture`, they are for a Linux image and not for this machine.
    """

    def __init__(
        self, cache: Cache, source: str, progress: Progress, image_architecture: str | None = None
    ) -> None:
        self._cache = cache
        self._source = source
        self._progress = progress
        self._platform = _IMAGE_PLATFORMS.get(image_architecture or "")
        self._failures: dict[str, BuildError] = {}
        self._lock = threading.Lock()

    def provide(self, package: str, version: str = "") -> Program:
        """Return the newest release whose version begins with `version`, or raise a BuildError.

        A version such as `>=4.2` gives the oldest release that satisfies it.
        """
        if self._source == NO_DOWNLOADS:
            fix = "Install it, or remove `download_from: none` from fairtrial.yaml."
            raise NotProvided(f"{package} {version}".strip() + " is not installed", fix)
        key = self._key(package, version)
        with self._lock:
            if key in self._failures:
                raise self._failures[key]
            try:
                return self._provide(package, version, key)
            except BuildError as error:
                self._failures[key] = error
                raise

    def _provide(self, package: str, version: str, key: str) -> Program:
        records: list[RepoDataRecord] = []

        def choose_version() -> bytes:
            records.extend(self._solve(package, version))
            return next(str(r.version) for r in records if r.name.normalized == package).encode()

        exact = self._cache.get_or_compute("resolutions", key, choose_version).decode()

        def install(folder: Path) -> None:
            self._install(package, exact, records or self._solve(package, f"=={exact}"), folder)

        # The first choice is kept, and asking for it by its whole version needs no network.
        if exact != version:
            self._cache.write("resolutions", self._key(package, exact), exact.encode())
        folder = self._cache.entry("programs", self._key(package, exact), install)
        return Program(package, exact, folder)

    def _key(self, package: str, version: str) -> str:
        return digest(CHANNEL, self._platform or os.uname().machine, package, version)

    @property
    def _downloads(self) -> Path:
        return self._cache.entry("downloads", digest(CHANNEL), lambda _: None)

    @property
    def _channel(self) -> str:
        return channel_in_settings() if self._source == CHANNEL else self._source

    def _solve(self, package: str, version: str) -> list["RepoDataRecord"]:
        import rattler
        from rattler import exceptions

        is_constraint = not version[:1].isdigit()
        build = rattler.BuildString("0")
        system = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(number), build)
            for name, number in _IMAGE_SYSTEM.items()
        ]
        name = f"{package} {version}".strip()
        try:
            solving = rattler.solve(
                [self._channel],
                [name if is_constraint else f"{name}.*"],
                gateway=rattler.Gateway(self._downloads, client=_client()),
                platforms=[rattler.Subdir(self._platform), "noarch"] if self._platform else None,
                virtual_packages=system if self._platform else rattler.VirtualPackage.detect(),
                strategy="lowest-direct" if version.startswith(">") else "highest",
            )
            return asyncio.run(solving)
        except (exceptions.SolverError, exceptions.InvalidMatchSpecError):
            cause = f"{name} is not installed, and {self._shown_channel} has no such version"
            raise NotProvided(cause, "Install it yourself, or name another version.") from None
        except (exceptions.GatewayError, exceptions.InvalidChannelError) as error:
            raise self._unreachable(name, error) from None

    def _install(
        self, package: str, version: str, records: list["RepoDataRecord"], folder: Path
    ) -> None:
        import rattler
        from rattler import exceptions

        size = math.ceil(sum(record.size or 0 for record in records) / MIB)
        self._progress.note(
            f"Downloading {package} {version} (up to {size} MiB) from {self._shown_channel}. "
            "`tests: {download_from: none}` turns downloads off."
        )
        installing = rattler.install(
            records,
            folder,
            cache_dir=self._downloads,
            platform=rattler.Subdir(self._platform) if self._platform else None,
            execute_link_scripts=False,
            show_progress=False,
            client=_client(),
            alternative_target_prefix=_prefix(package, version),
        )
        try:
            asyncio.run(installing)
        except (exceptions.InstallerError, exceptions.IoError) as error:
            raise self._unreachable(f"{package} {version}", error) from None

    @property
    def _shown_channel(self) -> str:
        return without_url_passwords(self._channel).partition("/t/")[0]

    def _unreachable(self, name: str, error: Exception) -> BuildError:
        reason = " ".join(str(error).replace(self._channel, self._shown_channel).split())
        cause = f"{name} could not be downloaded from {self._shown_channel}: {reason[:300]}"
        return BuildError(without_url_passwords(cause), _MIRROR_ADVICE)


def _prefix(package: str, version: str) -> str:
    return f"{_PROGRAMS}/{package}-{version}"


def _client() -> "Client":
    """Return a client that tries again after a fault, and uses conda's stored logins and .netrc."""
    import rattler

    return rattler.Client.authenticated_client()


def channel_in_settings() -> str:
    """Return the mirror of conda-forge that the user's conda settings name, or else its name."""
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{CHANNEL}"
    for name in filter(None, (os.environ.get("CONDARC"), *_SETTINGS_FILES)):
        with contextlib.suppress(FairtrialError):
            settings = get_dict(load_document(with_home_expanded(name)).data)
            if mirror := _mirror_in(settings):
                return mirror
    return CHANNEL


def _mirror_in(settings: dict[str, object]) -> str | None:
    def urls(value: object) -> list[str]:
        items = map(str, value) if isinstance(value, list) else ()
        return [item for item in items if "://" in item]

    mirrors = urls(get_dict(settings, "mirrored_channels").get(CHANNEL))
    mirrors += [url for url in urls(settings.get("channels")) if url.rstrip("/").endswith(CHANNEL)]
    hosts = (
        get_str(get_dict(settings, "custom_channels"), CHANNEL),
        get_str(settings, "channel_alias"),
    )
    mirrors += [f"{host.rstrip('/')}/{CHANNEL}" for host in hosts if host]
    return mirrors[0] if mirrors else None
