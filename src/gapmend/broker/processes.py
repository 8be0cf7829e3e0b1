"""Child processes that never outlive their parent, and ports for them."""

import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

LOOPBACK = "127.0.0.1"
# Its input ends when the parent does, even by kill -9. It then ends its own process group.
_WATCHER = "trap '' TERM HUP; read _; kill -TERM 0; sleep 10; kill -KILL 0"


class Child:
    """A program in a process group of its own, so that Ctrl-C reaches only the parent."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                process_group=self._watcher.pid,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, patience_s: float = 30) -> None:
        """Ask the program to end, and kill it if it has not after `patience_s`."""
        self.process.terminate()
        try:
            self.process.wait(patience_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        for process in (self.process, self._watcher):
            with process:
                process.kill()


def interrupt_on_signals() -> None:
    """Make every request to end a KeyboardInterrupt, so that cleaning up runs. `nohup` holds."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, signal.default_int_handler)


def free_port(preferred: int = 0) -> int:
    """`preferred` if nothing listens there, or else any free port on loopback."""
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        port: int = listener.getsockname()[1]
    return port
