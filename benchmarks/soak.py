"""A federation under TLS and node authentication, on loopback, whose processes are killed and frozen at random.

It needs `openssl` and `ssh-keygen`, and exits with 1 unless the target is reached and no finished round is lost.

    python benchmarks/soak.py [SEED [FOLDER]]

Four sites train `digits`, dealt alike, to 88%, which took 31 rounds with seed 0. Every 20 to 60 s a site is harmed, and
a stopped or frozen one stays so for 5 to 75 s. The aggregator is killed twice: first its ServerApp, and later the hub.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from powertrip_lib import Policy, Scenario, View, project_file, run
from powertrip_lib.flower import process_reaper
from powertrip_lib.flower.federation_record import RECORD, Progress
from powertrip_lib.flower.flower_processes import Processes, free_ports, write_toml

SITES = [f"site-{number}" for number in range(1, 5)]
SCENARIO: dict[str, Any] = {"site_count": len(SITES), "split": "iid", "target_accuracy": 0.88, "max_rounds": 200}
BETWEEN_FAULTS_S, DOWN_S = (20, 60), (5, 75)
HARMS = ("SuperNode killed", "ClientApp killed", "site killed", "site frozen", "site restarted")
AGGREGATOR_KILLS = {7: "ServerApp killed", 14: "hub killed"}  # after so many rounds
LIMIT_S = 3600
OUT = Path("federation")


class Federation:
    """A hub, its sites and a run in the current folder, and the ways to harm them."""

    def __init__(self, processes: Processes) -> None:
        self.processes, (self.port, self.control_port) = processes, free_ports(2)
        make_credentials()
        link = {"address": f"127.0.0.1:{self.control_port}", "root-certificates": str(Path("ca.crt").absolute())}
        Path("config.toml").write_text("[superlink.hub]\n" + write_toml(Path("config.toml"), link).read_text())
        config = {"scenario": json.dumps(SCENARIO), "policy": "all", "min-sites": 2, "out": str(OUT.absolute())}
        write_toml(Path("run.toml"), config)

    def start_hub(self) -> None:
        ports = "--port", self.port, "--control-port", self.control_port
        self.processes.start("hub", "powertrip", "hub", *(f"{site}.pub" for site in SITES), *ports)
        self.processes.wait_for_port("hub", self.control_port)

    def start_run(self) -> None:
        app = project_file("flower_app/pyproject.toml").parent
        self.processes.start("run", "flwr", "run", app, "hub", "--run-config", "run.toml", "--stream")

    def start_site(self, site: str) -> None:
        own = "--key", site, "--set", f"partition-id={SITES.index(site)}", "--wait", "1 h"
        self.processes.start(site, "powertrip", "site", f"127.0.0.1:{self.port}", *own)

    def harm_site(self, site: str, harm: str) -> Callable[[], None] | None:
        """Do the harm, and return what its operator does later. A site that still runs must mend itself."""
        if harm == "site frozen":
            self._each(site, "", psutil.Process.suspend)
            return partial(self._each, site, "", psutil.Process.resume)
        if harm in ("SuperNode killed", "ClientApp killed"):
            self._each(site, "flower-supernode" if "Node" in harm else "resident_client", psutil.Process.kill)
            return None
        if harm == "site restarted":
            self.processes.stop(site)
        self.processes.kill(site)
        return partial(self.start_site, site)

    def harm_aggregator(self, harm: str) -> None:
        """Kill it, and give its commands again."""
        self.processes.kill("run")
        if harm == "hub killed":
            self._each("hub", "--control-port", psutil.Process.kill)  # alone: what it started must end by itself
            while self.processes.running("hub"):
                time.sleep(0.1)
            self.start_hub()
        else:
            self._each("hub", "flwr-serverapp", psutil.Process.kill)
        self.start_run()

    def _each(self, name: str, word: str, act: Callable[[psutil.Process], None]) -> None:
        for process in process_reaper.marked(f"{self.processes.mark}/{name}/"):
            with suppress(psutil.NoSuchProcess):
                if word in " ".join(process.cmdline()):
                    act(process)


class Replay(Policy):
    """The sites whose updates were merged in each real round."""

    merged: tuple[tuple[str, ...], ...]

    def select(self, view: View) -> Any:
        return list(self.merged[len(view.history)])


def make_credentials() -> None:
    """As docs/deployment.md does."""
    new = "openssl req -x509 -newkey rsa:3072 -nodes -days 1"
    commands = [
        f"{new} -keyout ca.key -out ca.crt -subj /CN=CA -addext keyUsage=critical,keyCertSign",
        f"{new} -keyout hub.key -out hub.pem -subj /CN=hub -CA ca.crt -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        *(f"ssh-keygen -q -t ecdsa -b 384 -N '' -f {site}" for site in SITES),
    ]
    subprocess.run(" && ".join(commands), shell=True, check=True, capture_output=True)


def soak(federation: Federation, chance: random.Random) -> tuple[Counter[str], int]:
    """Until the run ends. Returns the harms done, and how many finished rounds went missing or changed."""
    start, harms, lost, kills = time.monotonic(), Counter[str](), 0, dict(AGGREGATOR_KILLS)
    seen: list[dict[str, Any]] = []
    mends: dict[str, tuple[float, Callable[[], None]]] = {}
    next_s, deck = 0.0, list[str]()
    while federation.processes.running("run") and (now_s := time.monotonic() - start) < LIMIT_S:
        time.sleep(1)
        rounds = Progress.read(OUT).rounds if (OUT / RECORD).exists() else []
        lost, seen = lost + sum(rounds[at : at + 1] != [past] for at, past in enumerate(seen)), rounds
        for site in [site for site, (at_s, _) in mends.items() if at_s <= now_s]:
            mends.pop(site)[1]()
        if kills and len(rounds) >= min(kills):
            site, harm = "aggregator", kills.pop(min(kills))
            federation.harm_aggregator(harm)
        elif rounds and now_s >= next_s and (well := [site for site in SITES if site not in mends]):
            deck = deck or chance.sample(HARMS, len(HARMS))
            site, harm, next_s = chance.choice(well), deck.pop(), now_s + chance.uniform(*BETWEEN_FAULTS_S)
            if mend := federation.harm_site(site, harm):
                mends[site] = now_s + chance.uniform(*DOWN_S), mend
        else:
            continue
        harms[harm] += 1
        print(f"{now_s:.0f} s, after round {len(rounds)}: {harm} ({site})", file=sys.stderr, flush=True)
    return harms, lost


def difference_from_simulator(progress: Progress) -> float:
    """The largest in any weight, after the same sites have trained in the same rounds with no fault."""
    scenario = Scenario(**SCENARIO, power=1).replace(max_rounds=len(progress.rounds), stop_at_target=False)
    run(scenario, Replay(merged=tuple(past["sites"] for past in progress.rounds)), save=Path("simulated"))
    with np.load(OUT / "weights.npz") as real, np.load("simulated/weights.npz") as simulated:
        return max(float(abs(real[name] - simulated[name]).max()) for name in real)


def main(seed: str = "0", folder: str | None = None) -> None:
    """A `folder` keeps the logs."""
    with tempfile.TemporaryDirectory() as scratch, chdir(folder or scratch):
        home, start = {"FLWR_HOME": str(Path.cwd()), "OMP_NUM_THREADS": "1"}, time.monotonic()
        with closing(Processes(Path("logs"), **home)) as processes:
            federation = Federation(processes)
            federation.start_hub()
            for site in SITES:
                federation.start_site(site)
            federation.start_run()
            harms, lost = soak(federation, random.Random(int(seed)))
        progress, minutes = Progress.read(OUT), (time.monotonic() - start) / 60
        seconds, accuracy = [past["seconds"] for past in progress.rounds], progress.rounds[-1]["accuracy"]
        print(f"{len(seconds)} rounds in {minutes:.1f} min, to an accuracy of {accuracy:.1%}. {progress.error}")
        print(f"A round took {np.median(seconds):.1f} s at the median, and {max(seconds):.0f} s at most.")
        print(f"Harms: {dict(harms)}. Finished rounds lost: {lost}. Load: {psutil.getloadavg()[2]:.1f}.")
        print(f"Faults that the aggregator saw: {dict(Counter(fault['kind'] for fault in progress.faults))}.")
        print(f"Rounds that each site was in: {dict(Counter(s for past in progress.rounds for s in past['sites']))}.")
        if lost or accuracy < SCENARIO["target_accuracy"]:
            sys.exit(1)
        print(f"The weights differ from the simulator's by {difference_from_simulator(progress):.1g} at most.")


if __name__ == "__main__":
    main(*sys.argv[1:])
