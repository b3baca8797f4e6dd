"""Starts Flower's programs and leaves none behind."""

import json
import os
import re
import socket
import subprocess
import sys
import sysconfig
import time
import uuid
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import cache
from importlib.metadata import files
from pathlib import Path

import psutil

from powertrip_lib.base.files import write_text
from powertrip_lib.base.worker_pool import KILLED
from powertrip_lib.flower import process_reaper
from powertrip_lib.flower.link_shaping import LOOPBACK

QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
START_S, STOP_S = 180, 20
LAST_WORDS_S = 5  # for the error of a program that has ended to reach the log


def flower_environment() -> dict[str, str]:
    """What to set so that Flower finds its own programs, reports to nobody and installs nothing."""
    direct = ",".join(filter(None, [LOOPBACK, os.environ.get("no_proxy", os.environ.get("NO_PROXY"))]))
    path = os.pathsep.join([str(_scripts()), os.environ.get("PATH", "")])
    return QUIET | {"PATH": path, "no_proxy": direct, "PYTHONUTF8": "1"}


class Processes:
    """Named processes and all their descendants. Without a folder for `logs`, they share this one's output."""

    def __init__(self, logs: Path | None = None, **environment: str) -> None:
        if logs:
            logs.mkdir(parents=True, exist_ok=True)
        self.logs, self.mark = logs, os.environ.get(process_reaper.MARK, "") + uuid.uuid4().hex  # marks nest
        self._started: dict[str, subprocess.Popen[bytes]] = {}
        self._followed: dict[str, _Descendant] = {}
        self._environment = os.environ | flower_environment() | environment
        watch = [sys.executable, "-P", process_reaper.__file__, self.mark]
        self._reaper = subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True)

    def start(self, name: str, program: str, *arguments: object) -> None:
        """Start one of this environment's programs, out of reach of the terminal's Ctrl-C."""
        command = [sys.executable if program == "python" else str(_scripts() / program), *map(str, arguments)]
        environment = self._environment | {process_reaper.MARK: f"{self.mark}/{name}/"}
        with (self.logs / f"{name}.log").open("ab") if self.logs else nullcontext() as log:
            self._started[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
            )

    def running(self, name: str) -> bool:
        """Whether it has not ended, nor lost the program that it `follows`."""
        return self._started[name].poll() is None and not self._has_lost(name)

    def follows(self, name: str, program: str, under: str) -> None:
        """`name` only reports on a program that `under` will start, and is slow to see it die."""
        self._followed[name] = _Descendant(self._started[under].pid, program)

    def _has_lost(self, name: str) -> bool:
        return name in self._followed and self._followed[name].gone_s() > LAST_WORDS_S

    def wait_for_port(self, name: str, port: int) -> None:
        """Wait until it listens."""
        deadline = time.monotonic() + START_S
        while self.running(name) and time.monotonic() < deadline:
            with socket.socket() as probe:
                if not probe.connect_ex((LOOPBACK, port)):
                    return
            time.sleep(0.2)
        raise self.failure(name)

    def failure(self, name: str) -> OSError:
        """An error that quotes the last exception in its log, or else how that ends."""
        assert self.logs
        path = self.logs / f"{name}.log"
        lines = path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        errors = [line for line in lines if re.match(r"[\w.]+Error: ", line)]
        if not errors and self._started[name].poll() is None and self._has_lost(name):
            return OSError(f"The aggregator {KILLED}.\nIts finished rounds are kept, so the same command resumes.")
        return OSError("\n".join([f"Flower's {name} stopped. From {path}:", *(errors[-1:] or lines[-6:])]))

    def stop(self, name: str) -> None:
        """Ask it to end, and give it a while to."""
        self._started[name].terminate()
        with suppress(subprocess.TimeoutExpired):
            self._started[name].wait(STOP_S)

    def kill(self, name: str) -> None:
        """Kill it and all that it started."""
        process_reaper.reap(f"{self.mark}/{name}/")
        self._started[name].wait()

    def close(self) -> None:
        """Kill them all."""
        self._reaper.communicate()
        process_reaper.reap(self.mark)  # on Windows, Ctrl-C stops the reaper too
        for process in self._started.values():
            process.kill()
            process.wait()


class _Descendant:
    """A program that a process is expected to start."""

    def __init__(self, ancestor: int, program: str) -> None:
        self.ancestor, self.program = ancestor, program
        self._found: psutil.Process | None = None
        self._last_seen = time.monotonic()

    def gone_s(self) -> float:
        """How long ago it was last seen alive; 0 while it lives, and before it has started."""
        with suppress(psutil.Error):
            if not self._found:
                family = psutil.Process(self.ancestor).children(recursive=True)
                self._found = next(filter(self._is_it, family), None)
            if self._found and self._found.is_running() and self._found.status() != psutil.STATUS_ZOMBIE:
                self._last_seen = time.monotonic()
        return time.monotonic() - self._last_seen if self._found else 0

    def _is_it(self, process: psutil.Process) -> bool:
        return any(Path(word).stem == self.program for word in process.cmdline()[:2])


def free_ports(count: int) -> list[int]:
    """Different ports on loopback that nothing listens on now."""
    sockets = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def write_toml(path: Path, values: Mapping[str, object]) -> Path:
    """A config for Flower. JSON's strings, numbers and booleans are TOML's too."""
    pairs = ([json.dumps(part, ensure_ascii=False) for part in pair] for pair in values.items())
    write_text(path, "".join(f"{key} = {value}\n" for key, value in pairs))
    return path


@cache
def _scripts() -> Path:
    listed = (Path(one.locate()).resolve().parent for one in files("flwr") or () if one.stem == "flower-superlink")
    return next(listed, Path(sysconfig.get_path("scripts")))  # without root, pip puts them elsewhere
