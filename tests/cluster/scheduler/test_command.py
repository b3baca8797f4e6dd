"""`powertrip schedule`, its page and its notebook, as a user runs them."""

import json
import re
import shlex

import nbformat
import pandas as pd
import pytest
from typer.testing import CliRunner

from powertrip_lib import InputError
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cli import application
from powertrip_lib.cluster.scheduler.schedulers import NAMES

PAGE = (PROJECT / "docs" / "scheduling.md").read_text(encoding="utf-8")


def invoke(*arguments):
    return CliRunner().invoke(application(), ["schedule", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "jobs.csv").write_text("job,submit_s,duration_s,gpus\n=1+1,0,7200,1\nwide,60,600,16\nc,90,3600,2\n")
    return tmp_path / "jobs.csv"


def test_every_scheduler_runs_and_its_files_are_written(table, tmp_path):
    result = json.loads(invoke(table, "--json", "--out", tmp_path / "out").stdout)
    assert [run["scheduler"] for run in result["runs"]] == list(NAMES)
    assert result == json.loads((tmp_path / "out" / "schedule.json").read_bytes())
    jobs = pd.read_csv(tmp_path / "out" / "schedule_jobs.csv")
    assert (len(jobs), jobs.job[0]) == (21, "'=1+1")
    assert jobs.completion_s[:3].mean() == pytest.approx(result["runs"][0]["mean_completion_s"])
    assert "nodes stay on" in invoke(table, "--ablation", "--out", tmp_path / "out").stdout
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "schedule.json",
        "schedule.png",
        "schedule_runs.csv",
    }


def test_a_scheduler_that_cannot_start_a_job_is_left_out_unless_it_was_chosen(table, cli):
    done = invoke(table, "--budget", "5kW", "--json")
    runs = json.loads(done.stdout)["runs"]
    assert [run["scheduler"] for run in runs] == ["powerflow", "elastic", "elastic+cap"]
    assert max(run["peak_w"] for run in runs) <= 5000
    assert "fifo is left out" in done.stderr
    refused = cli("schedule", table, "--budget", "5kW", "--scheduler", "fifo")
    assert (refused.returncode, refused.stdout, "job 'wide' needs" in refused.stderr) == (2, "", True)


@pytest.mark.parametrize(
    "option",
    [
        "--nodes 3",
        "--gpus-per-node 4",
        "--profile bloom-a40-frequency",
        "--host-power-w 0",
        "--idle-w 0",
        "--waiting-w 150",
        "--restart 5min",
        "--placement first_fit",
        "--keep-on",
        "--budget 60%",
        "--thrift 0.5",
        "--seed 1",
        "--jobs-per-day 500",
    ],
)
def test_no_option_is_ignored(option):
    usual = ["--generate", 40, "--jobs-per-day", 200, "--nodes", 2, "--json"]
    usual += ["--scheduler", "powerflow", "--thrift", 0.3]
    assert json.loads(invoke(*usual, *option.split()).stdout)["runs"] != json.loads(invoke(*usual).stdout)["runs"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--budget 12", "like '12 kW'"),
        ("--budget 0%", "like '12 kW'"),
        ("--budget 150%", "like '12 kW'"),
        ("--budget 1W", "Raise it"),
        ("--scheduler powerflw", "Did you mean 'powerflow'"),
        ("--placement budy", "Did you mean 'buddy'"),
        ("--gpus-per-node 6", "power of two"),
        ("--nodes 0", "nodes"),
        ("--idle-w 90 --waiting-w 80", "above waiting_w"),
        ("--thrift nan", "from 0"),
        ("--max-kwh -1", "above 0"),
        ("--curves --thrift 1", "leave out --thrift"),
        ("--curves --ablation", "one after the other"),
        ("--generate 5", "not both"),
        ("--site Ohio", "--power-trace"),
        ("--profile resnet50-v100", "against frequency"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(table, options, message):
    with pytest.raises(InputError, match=message):
        invoke(table, *options.split())


@pytest.mark.slow
def test_the_pages_commands_and_python_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = dict(re.findall(r"```(csv|text|sh|python)\n(.*?)```", PAGE, re.DOTALL))
    (tmp_path / "jobs.csv").write_text(blocks["csv"])
    (tmp_path / "power.csv").write_text(blocks["text"])
    for line in blocks["sh"].splitlines():
        words = shlex.split(line, comments=True)[2:]
        words += ["--jobs", "1"] * bool({"--curves", "--max-kwh"} & {*words})
        assert "energy (kWh)" in invoke(*words).stdout
    exec(blocks["python"], {})
    assert "at_its_fastest" in capsys.readouterr().out


@pytest.mark.slow
def test_the_notebook_runs_without_the_data(tmp_path, monkeypatch):
    from powertrip_lib.paper.notebook_runner import execute

    monkeypatch.setenv("POWERTRIP_DATA", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel draws into the notebook
    path = PROJECT / "notebooks" / "scheduling.ipynb"
    for notebook in (nbformat.read(path, 4), execute(path, {"job_count": 30})):
        outputs = [output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())]
        assert sum("image/png" in data for data in outputs) == 3
