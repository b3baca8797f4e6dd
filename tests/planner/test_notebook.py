"""The planning notebook, headless, and its study of a measured network."""

import os
from pathlib import Path

import papermill
import pytest
import yaml

from powertrip_lib.paths import PROJECT
from powertrip_lib.planner.measured import MEASURED, PAPER, link_study

NOTEBOOK = PROJECT / "notebooks" / "plan_your_sites.ipynb"


def test_it_runs_without_data_and_under_a_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("POWERTRIP_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    profile = yaml.safe_load((PROJECT / "params" / "smoke.yaml").read_text())
    done = papermill.execute_notebook(NOTEBOOK, None, profile, progress_bar=False, cwd=tmp_path)
    outputs = [output.get("data", {}) for cell in done.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in outputs) >= 3
    assert any("No measured network" in data.get("text/markdown", "") for data in outputs)


def test_it_is_kept_with_outputs_and_without_widget_state():
    kept = NOTEBOOK.read_text(encoding="utf-8")
    assert "image/png" in kept
    assert "widget-state" not in kept
    assert "widget-view" not in kept


def test_ignoring_delay_hurts_less_on_measured_links():
    network = Path(os.environ.get("POWERTRIP_DATA", "no data"), "cloud_network")
    if not network.is_dir():
        pytest.skip("needs cloud_network under POWERTRIP_DATA")
    study = link_study(network, "aws:us-east-1", seeds=3)
    assert study.time.min() == pytest.approx(1)
    near = study[study.choice == "within 1,000 miles"]
    assert near.k.nunique() == 1
    by_power = study[study.choice == "highest power"].groupby("links").time.mean()
    assert 1 <= by_power[MEASURED] < by_power[PAPER]
