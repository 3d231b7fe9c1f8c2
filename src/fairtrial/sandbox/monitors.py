"""Start a monitor for each job, by asking the process that forks them."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

# Imported, not run by path, so that its bytecode is cached.
_SERVE = "import sys; sys.path.append(sys.argv[2]); import launch; launch.serve()"


class Monitors:
    """The process ends when its socket closes, so it does not outlive the supervisor."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, plan: Path, descriptors: Sequence[int]) -> int:
        """Returns the monitor's pid. `descriptors` are the job's input, output and control."""
        with self._lock:
            if not self._server or self._server[0].poll() is not None:
                self._stop()
                self._server = _spawn()
            try:
                socket.send_fds(self._server[1], [os.fsencode(plan)], descriptors)
                if not (answer := self._server[1].recv(32)):
                    raise ConnectionError("the process that starts monitors has died")
            except BaseException:
                self._stop()  # Or a late answer would be taken for the next job's.
                raise
            return int(answer)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._server:
            (process, requests), self._server = self._server, None
            with requests, contextlib.suppress(OSError):
                requests.shutdown(socket.SHUT_RDWR)
            process.wait()


def _spawn() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        arguments = [_SERVE, str(theirs.fileno()), str(Path(__file__).parent)]
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
        )
    return process, ours
