import ast
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from powertrip_lib import InputError, Scenario
from powertrip_lib.base.parameter_files import STUDY_KEYS
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.experiments.parameters import load_parameters
from powertrip_lib.paper import paper_sweeps
from powertrip_lib.paper.notebook_runner import paper_notebooks
from powertrip_lib.paper.run_records import key_of, read_records, recorded_source

NOTEBOOKS = PROJECT / "notebooks"
ALL = sorted(path for path in NOTEBOOKS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
each_notebook = pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)


def code(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@pytest.mark.slow
def test_every_notebook_runs_under_smoke_and_makes_every_figure(cli, tmp_path):
    done = cli("reproduce", "--profile", "smoke", "--out", tmp_path, "--jobs", 1)
    assert done.returncode == 0, done.stderr
    pictures = sorted(tmp_path.glob("*.png"))
    assert {int(path.name[3:5]) for path in pictures if path.name.startswith("fig")} == set(range(1, 15))
    assert all(len(pd.read_csv(path.with_suffix(".csv"))) and path.with_suffix(".pdf").exists() for path in pictures)
    assert r"44\% less time" in (tmp_path / "scorecard.tex").read_text(encoding="utf-8")

    card = pd.read_csv(tmp_path / "scorecard.csv")
    assert card[card.figure == "14"].verdict.tolist() == ["not tested"] * 2
    assert "no Shakespeare and no speech data" in done.stderr

    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.index("beats the best fixed number") < report.index("Trained here") < report.index("<img")
    assert re.findall(r'(?:src|href)="(\w+)', report) == ["data"] * len(pictures)
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())["notebooks"]
    assert list(manifest) == [path.stem for path in paper_notebooks()]
    entry = manifest["5_3_policies"]
    assert (entry["parameters"]["seeds"], set(entry["data"])) == ([0, 1], {"digits", "generated"})
    assert "generated" in entry["outputs"]["fig12_traces"]["caption"]


@each_notebook
def test_a_notebook_uses_promised_names_only(path):
    """`test_public_names.py` holds each `__all__` to the manual."""
    nodes, packages = list(ast.walk(ast.parse("\n".join(code(path))))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            assert not [one.name for one in node.names if one.name.startswith("powertrip_lib")]
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("powertrip_lib"):
            for one in node.names:
                if one.name not in import_module(node.module).__all__:
                    packages[one.asname or one.name] = import_module(f"{node.module}.{one.name}").__all__
    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        assert not node.attr.startswith("_")
        assert node.attr in packages.get(getattr(node.value, "id", None), [node.attr])


@each_notebook
def test_a_parameter_with_no_effect_is_an_error(path, run_cells):
    slips = {"plan_your_sites": "sites_file", "inside_a_site": "gpu_profile", "scheduling": "job_count"}
    slips |= {"not_waiting": "compute_time", "following_power": "deadline_days"}
    right = "update_size" if path in paper_notebooks() else slips.get(path.stem)
    with pytest.raises(InputError, match=f"Did you mean '{right}'" if right else "has no 'seed' to set"):
        run_cells(path, **{right[:-1] if right else "seed": 1})


@pytest.mark.parametrize("name", ["site_file", "gpus_per_site", "aggregator", "seeds"])
def test_the_planning_notebook_never_plans_the_example_instead(name, run_cells):
    with pytest.raises(InputError, match="Did you mean 'sites_file'" if name == "site_file" else name):
        run_cells(NOTEBOOKS / "plan_your_sites.ipynb", **{name: "two.csv"})


@pytest.mark.slow
def test_plain_papermill_hands_over_annotated_parameters_a_profile_and_any_key(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "5_1_method.ipynb", 4)
    notebook.cells[1].source = 'profile = "quick"\nupdate_size: str = "3 GB"\nout: str = "made"'
    notebook.cells[2].source += "\nfrom powertrip_lib.paper.study import Study"
    notebook.cells[5:-1] = []
    nbformat.write(notebook, tmp_path / "typed.ipynb")
    command = [Path(sys.executable).with_name("papermill"), "typed.ipynb", "out.ipynb", "-p", "bandwidth", "1 Gbit/s"]
    subprocess.run([*command, "-f", PROJECT / "params" / "smoke.yaml"], cwd=tmp_path, check=True)
    sites = pd.read_csv(tmp_path / "made" / "fig05_links.csv")
    assert (len(sites), sites.delay_s.min()) == (12, pytest.approx(24, abs=0.01))


@pytest.mark.parametrize("path", paper_notebooks(), ids=lambda path: path.stem)
def test_no_variable_of_a_notebook_would_be_taken_for_a_parameter_on_a_second_run(path):
    lines = [line for cell in code(path)[1:] for line in ast.parse(cell).body if not isinstance(line, ast.FunctionDef)]
    names = {node.id for line in lines for node in ast.walk(line) if isinstance(node, ast.Name)}
    assert names & {*STUDY_KEYS, *Scenario.model_fields} == set()


def test_every_cell_can_be_run_twice(run_cells, tmp_path):
    shown = run_cells(NOTEBOOKS / "5_2_trade_off.ipynb", passes=2, records=PROJECT / "figures" / "quick", out=tmp_path)
    data = [one.data for cell in shown for one in cell if hasattr(one, "data")]
    assert (len(data), data[:8]) == (16, data[8:])


def test_the_scorecard_judges_the_runs_that_the_notebooks_show():
    records = PROJECT / "figures" / "full" / "records"
    shown, source = read_records(records.glob("5_*.csv.gz")), recorded_source(records / "7_1_scorecard.csv.gz")
    jobs = [job for plan in paper_sweeps.every(load_parameters("full")) for job in plan.jobs(plan.search(source))]
    assert {*map(key_of, jobs), *read_records([records / "7_1_scorecard.csv.gz"])} - shown.keys() == set()


@each_notebook
def test_a_committed_notebook_reads_well_without_running(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs or path.parent.name == "lessons"
    assert "widgets" not in notebook.metadata
    assert "widget-view" not in json.dumps(outputs)
    assert not [output for output in outputs if output.output_type == "error"]
    assert max(cell.count("\n") + 1 for cell in code(path)) <= 25
