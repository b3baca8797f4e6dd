"""The planning notebook, headless, and its study of a measured network."""

import math
import os
from pathlib import Path

import nbformat
import papermill
import pytest
import yaml
from typer.main import get_command

from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cli import application
from powertrip_lib.cli.plan_command import NOT_OPTIONS
from powertrip_lib.core.world.power import uniform_power
from powertrip_lib.planner.measured_network import MEASURED, PAPER, link_study
from powertrip_lib.planner.planning import OPTIONS

NOTEBOOK = PROJECT / "notebooks" / "plan_your_sites.ipynb"


def test_it_runs_without_data_and_under_a_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("POWERTRIP_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel draws into the notebook
    profile = yaml.safe_load((PROJECT / "params" / "smoke.yaml").read_text())
    done = papermill.execute_notebook(NOTEBOOK, None, profile, progress_bar=False, cwd=tmp_path)
    outputs = [output.get("data", {}) for cell in done.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in outputs) >= 4
    assert any("No measured network" in data.get("text/markdown", "") for data in outputs)


def test_it_offers_every_option_of_the_command():
    (cell,) = (one for one in nbformat.read(NOTEBOOK, 4).cells if "parameters" in one.metadata.get("tags", ()))
    exec(cell.source, offered := {})
    options = {one.name for one in get_command(application()).commands["plan"].params} - set(NOT_OPTIONS)
    assert options == set(OPTIONS)
    groups = [value for name, value in offered.items() if isinstance(value, dict) and name != "__builtins__"]
    assert options <= set(offered).union(*groups)


def test_the_study_by_hand(tmp_path):
    """One region 4,000 miles away gets 2.5 Gbit/s from the paper, and has 12 measured. One is near, and slow."""
    far = math.degrees(4000 * 1609.344 / 6_371_000)
    (tmp_path / "regions.csv").write_text(f"region,latitude,longitude\nhub,0,0\nfar,0,{far}\nnear,0,0\n")
    (tmp_path / "throughput.csv").write_text("src,dst,throughput_gbps\nfar,hub,12\nnear,hub,0.01\n")
    study = link_study(tmp_path, "hub", seeds=1).set_index(["links", "choice"]).time
    far_s, near_s = 8 / uniform_power(2, 0).at(0) + [4000 * 1609.344 / 2e8, 0]
    assert study[MEASURED, "within 1,000 miles"] == pytest.approx((near_s + 1200) / (far_s + 1))
    best_s = min(21 * (far_s + 4.8), 21 * (near_s + 1.2), 11 * max(far_s + 4.8, near_s + 1.2))
    assert study[PAPER, "within 1,000 miles"] == pytest.approx(21 * (near_s + 1.2) / best_s)


def test_the_study_on_the_measured_network():
    network = Path(os.environ.get("POWERTRIP_DATA", "no data"), "cloud_network")
    if not network.is_dir():
        pytest.skip("needs cloud_network under POWERTRIP_DATA")
    study = link_study(network, "aws:us-east-1", seeds=2)
    assert study.time.min() == pytest.approx(1)
    assert set(study.k[study.choice == "all sites"]) == {70}
