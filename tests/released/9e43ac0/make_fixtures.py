"""Made the files beside it, with the release of commit 9e43ac0. They are never made again with later code.

git worktree add ../released 9e43ac0
PYTHONPATH=../released:tests/released python tests/released/9e43ac0/make_fixtures.py
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from surface import ATTRIBUTE, surface

from powertrip_lib import Scenario
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.experiments import execution
from powertrip_lib.experiments.parameters import Parameters, load_parameters, write_scenario

HERE = Path(__file__).resolve().parent
SMALL = {"site_count": 6, "samples_per_site": 30, "held_out_samples": 100, "max_rounds": 4, "device": "cpu"}
PROTOCOLS = ("synchronous", "deadline:share=0.6", "overlap", "buffered:size=2")
CASES = {
    protocol.partition(":")[0]: ["--policy=static:k=4", "--policy=all", f"--set=protocol={protocol}"]
    for protocol in PROTOCOLS
}
INTERRUPTED = {"protocol": "overlap", "compression": "int8"}  # so its checkpoint holds an older version of the model
PLANS = {
    "real_job": ["--preset=70b"],
    "ring": ["--preset=70b", "--sync=ring", "--overlap", "--use=Virginia,Ohio"],
    "papers_job": ["--update-size=1.5GB", "--compute-time=8s", "--critical-sites=20"],
}
NAMESAKES = (".simulation", ".spec", ".present", "().setting", "().logs", "().profile", "sites.colocated")
FEDERATION = ["site_count=2", "samples_per_site=30", "held_out_samples=100", "max_rounds=2", "update_size=1 MB"]


def powertrip(*arguments: str, cache: Path) -> str:
    command = [sys.executable, "-c", "from powertrip_lib.cli import main; main()", *arguments]
    environment = os.environ | {"POWERTRIP_CACHE": str(cache)}
    return subprocess.check_output(command, cwd=HERE, env=environment, text=True)


def write(name: str, value: object) -> None:
    (HERE / name).write_text(json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True) + "\n", encoding="utf-8")


def answered(arguments: list[str], cache: Path) -> dict[str, object]:
    """A command, and what it printed."""
    return {"arguments": arguments, "printed": json.loads(powertrip(*arguments, cache=cache))}


def promises(_: Path) -> None:
    """Of the attributes, only those that the manual, an example or a notebook names. `NAMESAKES` only share a name."""
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    manual = " ".join(re.findall(r"```.*?```|`.*?`", " ".join(p.read_text("utf-8") for p in pages), re.DOTALL))
    sources = " ".join(path.read_text("utf-8") for path in PROJECT.glob("powertrip_lib/**/*.py"))
    cells = [cell for path in PROJECT.glob("notebooks/**/*.ipynb") for cell in json.loads(path.read_bytes())["cells"]]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    named = set(re.findall(r"[`.](\w+)", " ".join([manual, *code, *re.findall(r">>> .*", sources)])))
    every = surface(Parameters().model_dump(mode="json", exclude={"scenario"}))
    attributes = [key for key, kept in every.items() if kept == ATTRIBUTE]
    hidden = {key for key in attributes if key.rpartition(".")[2] not in named or key.endswith(NAMESAKES)}
    inside = tuple(key + end for key in hidden for end in ".(")
    write(
        "promises.json", {key: kept for key, kept in every.items() if key not in hidden and not key.startswith(inside)}
    )


def runs(scratch: Path) -> None:
    scenario = Scenario(**SMALL, update_size="2 GB", compute_time="4 s", target_accuracy=0.6, learning_rate=0.05)
    write_scenario(HERE / "scenario.yaml", scenario, seeds=[1])
    common = ["run", "scenario.yaml", "--json", "--jobs=1"]
    answers = {name: answered(common + more, scratch / "whole") for name, more in CASES.items()}
    settings = [f"--set={key}={value}" for key, value in INTERRUPTED.items()]
    answers["interrupted"] = answered([*common, "--policy=static:k=1", *settings], scratch / "uninterrupted")
    shutil.copytree(scratch / "whole" / "runs", HERE / "store" / "runs")

    def train(self: Trainer, number: int, work: object, real=Trainer.train) -> object:
        if number == 3:
            raise KeyboardInterrupt
        return real(self, number, work)

    Trainer.train, execution.CHECKPOINT_EVERY_S = train, 0
    os.environ["POWERTRIP_CACHE"] = str(scratch / "cut")
    scenario = load_parameters(None, HERE / "scenario.yaml", INTERRUPTED).scenario
    with suppress(KeyboardInterrupt):
        execution.Execution(execution.Job(scenario, as_policy("static:k=1"), 1), "cpu", execution.Store()).run()
    shutil.copytree(scratch / "cut" / "runs", HERE / "interrupted" / "runs")
    write("runs.json", {"torch": version("torch"), "cases": answers})


def plans(scratch: Path) -> None:
    """Of the example table's first four sites."""
    lines = powertrip("plan", "--template", cache=scratch).splitlines(keepends=True)
    (HERE / "sites.csv").write_text("".join(lines[:6]), encoding="utf-8")
    asked = {name: ["plan", "sites.csv", "--json", *more] for name, more in PLANS.items()}
    write("plans.json", {name: answered(arguments, scratch) for name, arguments in asked.items()})


def figures(scratch: Path) -> None:
    """Without the pictures, which nothing reads back."""
    powertrip("reproduce", "--profile=smoke", "--only=5.2", "--jobs=1", f"--out={scratch / 'figures'}", cache=scratch)
    drawn = shutil.ignore_patterns("*.png", "*.pdf", "*.html", "notebooks", ".lock")
    shutil.copytree(scratch / "figures", HERE / "figures", ignore=drawn)


def federation(scratch: Path) -> None:
    """Without the logs, and without the final weights, which the checkpoint has too."""
    arguments = ["federate", "--json", "--policy=all", *(f"--set={one}" for one in FEDERATION)]
    answer = answered([*arguments, f"--out={scratch / 'federation'}"], scratch)
    write("federate.json", answer | {"arguments": arguments})
    left_out = shutil.ignore_patterns("logs", "weights.npz", ".lock")
    shutil.copytree(scratch / "federation", HERE / "federation", ignore=left_out)


if __name__ == "__main__":
    for part in (promises, plans, runs, figures, federation):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
