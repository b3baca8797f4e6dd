"""A federation that a release began goes on."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Context, RecordDict

from powertrip_lib import Scenario, run
from powertrip_lib.flower import client_app, server_app

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["f9d5f3d", "9e43ac0"])
def test_one_more_round_gives_the_weights_of_three_simulated_ones(release, memory_grid, tmp_path):
    out = shutil.copytree(ROOT / "tests" / "released" / release / "federation", tmp_path / "real")
    before = json.loads((out / "federation.json").read_bytes())
    told = {key: value for key, value in before["about"].items() if key not in ("policy", "seed")} | {"max_rounds": 3}
    config = tomllib.loads((ROOT / "flower_app" / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    config |= {"scenario": json.dumps(told), "policy": "all", "out": str(out), "emulate": True}
    grid = memory_grid(client_app.app, [{"name": f"site-{n + 1}", "partition-id": n} for n in range(2)], config)
    server_app.app(grid, Context(1, 1, {}, RecordDict(), config))

    seconds = [past["seconds"] for past in json.loads((out / "federation.json").read_bytes())["rounds"]]
    assert seconds[:-1] == [past["seconds"] for past in before["rounds"]]
    run(Scenario(power=1, **told), "all", save=tmp_path)
    with np.load(tmp_path / "weights.npz") as simulated, np.load(out / "weights.npz") as real:
        differences = np.concatenate([abs(real[name] - simulated[name]).ravel() for name in simulated])
    assert np.quantile(differences, 0.99) < 1e-3  # the first two rounds were another processor's
