import os
import signal
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from powertrip_lib import Scenario
from powertrip_lib.base import downloads, paths
from powertrip_lib.cli import carry_out
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.world_building import build_world

# A shell's background job ignores Ctrl-C, and so would every process that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def tiny():
    return Scenario(site_count=6, samples_per_site=30, held_out_samples=100, max_rounds=4, device="cpu")


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POWERTRIP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def real_data():
    def folder(name):
        path = Path(os.environ.get("POWERTRIP_DATA", "missing")) / name
        if not path.is_dir():
            pytest.skip(f"needs the real data in POWERTRIP_DATA/{name}")
        return path

    return folder


@pytest.fixture
def sites_file(tmp_path):
    """Writes rows of (site, power, distance_km, bandwidth_gbps) as a sites table."""

    def write(*rows):
        path = tmp_path / "sites.csv"
        lines = ["site,power,distance_km,bandwidth_gbps", *(",".join(map(str, row)) for row in rows)]
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture
def scripted():
    """Runs the real round loop against given accuracies instead of training. `samples` may be by label."""

    def run(scenario, policy, accuracies, samples=None, seed=0, agreement=np.nan, losses=None):
        world = build_world(scenario.replace(max_rounds=len(accuracies)), seed)
        left = zip(accuracies, losses or [1.0] * len(accuracies), strict=True)
        labels = np.array([40] * len(world.sites) if samples is None else samples).reshape(len(world.sites), -1)

        def learn(work):
            return Outcome(*(next(left) if work.scored else (0, np.nan)), np.ones(len(work.sites)), agreement)

        return simulate(world, Learner(labels, learn), as_policy(policy), seed)

    return run


@pytest.fixture
def invoke():
    """`powertrip` in this process, which is far quicker than `cli`. The result has the same form."""

    def run(*arguments, cwd="."):
        out, err = StringIO(), StringIO()
        with chdir(cwd), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            carry_out(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, ended.value.code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def cli():
    """`powertrip` as a process of its own, for signals, limits and the environment."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("powertrip"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)

    return run


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.cut_short:
            self.server.cut_short -= 1
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"PK")
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch, fresh_cache):
    """A server on loopback in place of the official homes, with an empty data folder to download into."""
    root = tmp_path / "served"
    root.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=root))
    server.root, server.data, server.asked, server.cut_short = root, tmp_path / "data", [], 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("POWERTRIP_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("POWERTRIP_DATA", str(server.data))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(paths, "user_cache_path", lambda name: tmp_path / "user" / name)
    monkeypatch.setattr(downloads, "RETRY_WAIT_S", 0)
    yield server
    server.shutdown()
    server.server_close()
