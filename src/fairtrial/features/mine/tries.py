"""The ways to set a commit up that are tried in turn, until its tests can run."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fairtrial.environments.connections import names_port, with_accounts_of, with_missing_accounts
from fairtrial.environments.servers import SERVERS
from fairtrial.features.mine.hints.setups import Hints, Setup
from fairtrial.records.service import ServerName

MAX_OTHER_SETUPS = 3
_NO_CONNECTION = re.compile(
    r"refused|(could not|can't|cannot|unable to|failed to) connect|connection\W*(error|fail)"
    r"|server ?selection|no such file or directory\s+is the server running"
    r"|name or service not known|failure in name resolution|getaddrinfo|translate host name",
    re.I,
)


@dataclass(frozen=True)
class Try:
    """One way to set a commit up.

    `all_extras` adds optional packages and steps. `installed_runtime` passes over the declared
    version for one that this machine has. `skipped` are packages that failed at another commit.
    `needs` are servers, and `packages` are packages, that the tests were seen to need.
    With `has_new_packages`, it differs from the try before only in those packages.
    """

    setup: Setup = field(default_factory=Setup)
    all_extras: bool = False
    installed_runtime: bool = False
    skipped: Sequence[str] = ()
    needs: Sequence[ServerName] = ()
    packages: Sequence[str] = ()
    has_new_packages: bool = False


class Tries:
    """The tries for one commit. `known` has worked at another commit, and goes first.

    With `like_ci`, services are started from the first try if every job of CI has some.
    """

    def __init__(self, hints: Hints, known: Try | None, *, like_ci: bool) -> None:
        self._hints = hints
        setups = hints.in_order(like_ci=like_ci)
        first = Try(setups[0])
        if known:
            first = replace(known, setup=_counterpart(known.setup, hints))
            setups.insert(0, known.setup)
        others = [setup for setup in setups if setup != first.setup]
        self._waiting = deque(
            [
                first,
                *(replace(first, setup=setup) for setup in others[:MAX_OTHER_SETUPS]),
                replace(first, all_extras=not first.all_extras),
                replace(first, installed_runtime=not first.installed_runtime),
            ]
        )
        if known is None:
            self._waiting.extend(Try(setup) for setup in others[MAX_OTHER_SETUPS:])

    def __iter__(self) -> Iterator[Try]:
        while self._waiting:
            yield self._waiting.popleft()

    def add_what_is_missing(self, last: Try, errors: str, test_code: str = "") -> bool:
        """Make the next try one with the servers or packages that the last one lacked.

        Return whether it lacked any.
        """
        if self.add_missing_servers(last, errors, test_code):
            return True
        assumed = self._hints.language.installer.assumed_packages(errors)
        missing = [package for package in assumed if package not in last.packages]
        if missing:
            packages = (*last.packages, *missing)
            self._waiting.appendleft(replace(last, packages=packages, has_new_packages=True))
        return bool(missing)

    def add_missing_servers(self, last: Try, errors: str, test_code: str = "") -> bool:
        """Make the next try one with the servers, databases and users that the last one lacked.

        Errors show that. So does the code of tests, since some pass quietly without their server.
        Return whether it lacked any.
        """
        has_no_connection = bool(_NO_CONNECTION.search(errors))
        missing: list[ServerName] = []
        for name, server in SERVERS.items():
            declared = self._hints.declared_services.get(name)
            port = declared.port if declared and declared.port else server.port
            was_refused = has_no_connection and names_port(errors, port)
            evidence = f"{errors if has_no_connection else ''}\n{test_code}"
            is_named = declared and re.search(server.words, evidence, re.I)
            if name not in last.setup.services and (was_refused or is_named):
                missing.append(name)
        services = last.setup.services
        completed = {name: with_missing_accounts(services[name], errors) for name in services}
        changed = [name for name in services if completed[name] != services[name]]
        if not (missing or changed):
            return False
        setup = replace(last.setup, services=completed)
        first = replace(last, setup=setup, needs=missing + changed, has_new_packages=False)
        self._waiting = deque(
            replace(way, setup=self._hints.with_servers(way.setup, missing))
            for way in (first, *self._waiting)
        )
        return True


def _counterpart(known: Setup, hints: Hints) -> Setup:
    """Return what the files behind another commit's set-up say at this one, if they are here."""

    def likeness(setup: Setup) -> tuple[bool, bool, int]:
        shared = setup.variables.items() & known.variables.items()
        has_same_servers = setup.services.keys() == known.services.keys()
        return has_same_servers, bool(setup.prepare) == bool(known.prepare), len(shared)

    same_files = [setup for setup in hints.setups if setup.sources == known.sources]
    # Jobs get renamed, and the other commit's steps may name scripts that this one lacks.
    same_servers = [setup for setup in hints.setups if setup.prepare and all(likeness(setup)[:2])]
    closest = max(same_files or same_servers, key=likeness, default=known)
    setup = hints.with_servers(closest, list(known.services))
    # Some accounts were found by running the tests, and are in no file.
    services = dict(setup.services)
    for name, service in known.services.items():
        services[name] = with_accounts_of(services[name], service)
    return replace(setup, services=services)
