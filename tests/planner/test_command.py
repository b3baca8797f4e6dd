"""`powertrip plan` as a user runs it, and the costs that `powertrip run` prints."""

import csv
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from powertrip_lib import InputError
from powertrip_lib.cli import application
from powertrip_lib.planner.sites_template import EXAMPLE

JOB = ["--update-size", "1.5GB", "--compute-time", "8s", "--critical-sites", "20"]
TABLE = "site,power,distance_km,bandwidth_gbps,notes\n=1+1,1,200,12,x\n[red]$\\no$,0.5,200,12,y\nfar,1,9000,0.01,z\n"
MAIN = "import atexit, sys; atexit.register(lambda: 'torch' in sys.modules and print('torch'));"
MAIN += "from powertrip_lib.cli import main; main()"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sites.csv").write_text(TABLE)
    return tmp_path / "sites.csv"


def invoke(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False).stdout


def process(*arguments):
    return subprocess.run([sys.executable, "-c", MAIN, "plan", *arguments], capture_output=True, text=True)


@pytest.mark.slow
def test_json_alone_goes_to_standard_output_and_no_torch_is_loaded(table):
    done = process(table, *JOB, "--json")
    answer = json.loads(done.stdout)
    assert (answer["sites"], answer["round_s"]) == (["=1+1", "[red]$\\no$"], pytest.approx(17.001))
    assert answer["energy_kwh"] is None
    assert (done.returncode, done.stderr.partition("; ")[2]) == (0, "columns not used: notes.\n")


@pytest.mark.slow
def test_bad_input_exits_2_with_its_place(table):
    table.write_text(TABLE.replace("0.5", "-0.5"))
    done = process(table, *JOB)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"Error: {table}, row 3, column power: '-0.5' cannot be used; give")


def test_pooled_work_takes_the_same_flags(table):
    answer = json.loads(invoke("plan", table, *JOB, "--work", "pooled", "--json"))
    assert answer["round_s"] == pytest.approx(8 / 1.5 + 1.001)


def test_the_report_and_the_files_keep_names_as_text(table, tmp_path):
    shown = invoke("plan", table, *JOB, "--out", tmp_path / "out")
    assert shown.startswith("Use 2 of 3 sites: =1+1, [red]$\\no$\n")
    assert "Assumptions" in shown
    rows = list(csv.DictReader((tmp_path / "out" / "plan_per_site.csv").read_text().splitlines()))
    assert [(row["site"], row["reason"]) for row in rows[::2]] == [("'=1+1", ""), ("far", "slow link")]
    assert (tmp_path / "out" / "plan_per_site.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_template_plans_and_is_never_overwritten(tmp_path):
    invoke("plan", "--template", mine := tmp_path / "mine.csv")
    assert mine.read_text() == invoke("plan", "--template")
    trace = EXAMPLE.with_name("example_power.csv")
    invoke("plan", mine, "--preset", "7b", "--out", tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"plan_per_site", "plan_frontier"}
    invoke("plan", mine, "--preset", "7b", "--power-trace", trace, "--max-usd", "80k", "--out", tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"plan_calendar"}
    assert json.loads((tmp_path / "plan.json").read_text())["cost_usd"] <= 80_000
    with pytest.raises(InputError, match="already there"):
        invoke("plan", "--template", mine)


def test_the_same_table_trains_and_reports_costs(tmp_path, monkeypatch):
    monkeypatch.setenv("POWERTRIP_CACHE", str(tmp_path))
    (scenario := tmp_path / "scenario.yaml").write_text(f"sites_file: {EXAMPLE}\nmax_rounds: 2\naggregator: Ohio\n")
    arguments = ["run", scenario, "--profile", "smoke", "--policy", "highest_power:k=1", "--seed", 0, "--jobs", 1]
    (run,) = json.loads(invoke(*arguments, "--json"))
    assert run["rounds"][0]["sites"] == ["Texas"]
    compute_s, rounds = 8 * 4096 / 859, len(run["rounds"])  # 1,300 kW run 859 GPUs of 1,512 W
    busy_s = 0.76 * compute_s + 0.15 * (run["rounds"][0]["seconds"] - compute_s)
    assert run["energy_kwh"] == pytest.approx(rounds * 859 * 1.512 * busy_s / 3600)
    assert run["carbon_kg"] == pytest.approx(0.38 * run["energy_kwh"])
    assert "kg CO2e" in invoke(*arguments)
