"""A real SuperLink and SuperNodes on loopback, standing in for a simulated world's sites, links and power."""

import math
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import numpy as np

from powertrip_lib.base.files import write_text
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.world.world import World
from powertrip_lib.flower.flower_processes import Processes, free_ports, write_toml
from powertrip_lib.flower.link_shaping import LOOPBACK, Link, Shaper

READY_APP = "powertrip_lib.flower.client_app"


class Fleet(ExitStack):
    """Within its `with` block the SuperLink runs. Sites are started one by one, by number."""

    def __init__(self, world: World, logs: Path, client_app: str = READY_APP) -> None:
        super().__init__()
        self.world, self._logs, self._client_app = world, logs, client_app
        one_way_s = world.sites.distance_m / world.traffic.speed_m_per_s
        self.links = list(map(Link, world.sites.bandwidth_bps.tolist(), one_way_s.tolist()))
        self._shared = [Link(world.traffic.aggregator_bps)] if math.isfinite(world.traffic.aggregator_bps) else []
        self._power = np.full(len(world.sites), np.nan)

    def __enter__(self) -> Self:
        try:
            self._home = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            (port,) = free_ports(1)
            self._shaper = self.enter_context(closing(Shaper(port)))
            own = {"FLWR_HOME": str(self._home), "OMP_NUM_THREADS": "1"}
            self.processes = self.enter_context(closing(Processes(self._logs, **own)))
            self.processes.start("superlink", "flower-superlink", "--insecure", "--host", LOOPBACK, "--port", port)
            write_text(self._home / "config.toml", f'[superlink.own]\naddress = "{LOOPBACK}:{port}"\ninsecure = true\n')
            self.follow_power(0)
            self.processes.wait_for_port("superlink", port)
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise
        return self

    def start_site(self, site: int) -> None:
        """Start a site behind its link."""
        far_link = self.links[site], *self._shared
        address, (port,) = f"{LOOPBACK}:{self._shaper.open(*far_link)}", free_ports(1)
        config = {"name": self.world.sites.names[site], "partition-id": site, "superlink": address}
        path = write_toml(self._home / f"node-{site}.toml", config | {"power-file": str(self._power_file(site))})
        own = "--host", LOOPBACK, "--port", port, "--isolation", "process", "--node-config", path
        self.processes.start(f"supernode-{site}", "flower-supernode", "--insecure", "--superlink", address, *own)
        resident = "-m", "powertrip_lib.flower.resident_client", f"{LOOPBACK}:{port}", self._client_app
        self.processes.start(f"clientapp-{site}", "python", *resident)

    def set_power(self, site: int, share: float) -> None:
        """Update a site's power file, as its operator would."""
        write_text(self._power_file(site), f"{share:.12f}")

    def follow_power(self, time_s: float) -> None:
        """Give each site the world's power at this time, where that has changed."""
        power = self.world.power.at(time_s)
        for site in np.flatnonzero(power != self._power).tolist():
            self.set_power(site, power[site])
        self._power = power

    def start_run(self, config: Mapping[str, object]) -> None:
        """`flwr run`, as the process "run", which ends with the ServerApp."""
        path = write_toml(self._home / f"run-{time.monotonic_ns()}.toml", config)
        self.processes.start("run", "flwr", "run", PROJECT / "flower_app", "own", "--run-config", path, "--stream")
        self.processes.follows("run", "flwr-serverapp", under="superlink")

    def _power_file(self, site: int) -> Path:
        return self._home / f"power-{site}.txt"
