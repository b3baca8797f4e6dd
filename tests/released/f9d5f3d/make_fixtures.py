"""Made the files beside it, with release 0.1.0 (commit f9d5f3d). They are never made again with later code.

git worktree add ../released f9d5f3d
PYTHONPATH=../released:tests/released python tests/released/f9d5f3d/make_fixtures.py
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

from powertrip_lib.parameters import Parameters, load_parameters, write_scenario
from powertrip_lib.paths import PROJECT
from powertrip_lib.policies import POLICIES, as_policy
from powertrip_lib.training.trainer import Trainer
from surface import ATTRIBUTE, surface

from powertrip_lib import Scenario
from powertrip_lib.experiments import job

HERE = Path(__file__).resolve().parent
SMALL = {"site_count": 6, "samples_per_site": 30, "held_out_samples": 100, "max_rounds": 4, "device": "cpu"}
GROWING = "powertrip:start=1,window=1,patience=2,stall=1"
CASES = {  # none with reweighting: its weights, and so its keys, depend on how a processor rounds a product of matrices
    "every_policy": [f"--policy={name}" + ":k=3" * ("k" in kind.model_fields) for name, kind in POLICIES.items()],
    "pooled": ["--policy=static:k=3", "--set=work=pooled", "--set=global_batch=60", "--set=broadcast=true"],
    "diloco": ["--policy=static:k=3", "--set=algorithm=diloco", "--set=local_steps=3", "--set=compression=int8"],
    "shifting": [f"--policy={GROWING}", "--set=power=shifting", "--set=aggregator_bandwidth=5 Gbit/s"],
}
INTERRUPTED = ["--policy=static:k=1", "--set=outer_momentum=0.5", "--set=compression=top_k"]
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


def promises() -> None:
    """Of the attributes, only those that the manual or an example names. `NAMESAKES` only share such a name."""
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    manual = " ".join(re.findall(r"```.*?```|`.*?`", " ".join(p.read_text("utf-8") for p in pages), re.DOTALL))
    sources = " ".join(path.read_text("utf-8") for path in PROJECT.glob("powertrip_lib/**/*.py"))
    named = set(re.findall(r"[`.](\w+)", " ".join([manual, *re.findall(r">>> .*", sources)])))
    every = surface(Parameters().model_dump(mode="json", exclude={"scenario"}))
    attributes = [key for key, kept in every.items() if kept == ATTRIBUTE]
    hidden = {key for key in attributes if key.rpartition(".")[2] not in named or key.endswith(NAMESAKES)}
    inside = tuple(key + end for key in hidden for end in ".(")
    write(
        "promises.json", {key: kept for key, kept in every.items() if key not in hidden and not key.startswith(inside)}
    )


def runs(scratch: Path) -> None:
    scenario = Scenario(**SMALL, update_size="2 GB", compute_time="4 s", target_accuracy=0.3)
    write_scenario(HERE / "scenario.yaml", scenario, seeds=[1])
    common = ["run", "scenario.yaml", "--json", "--jobs=1"]
    answers = {name: answered(common + more, scratch / "whole") for name, more in CASES.items()}
    answers["interrupted"] = answered(common + INTERRUPTED, scratch / "uninterrupted")
    shutil.copytree(scratch / "whole" / "runs", HERE / "store" / "runs")

    def train(self: Trainer, number: int, work: object, real=Trainer.train) -> object:
        if number == 3:
            raise KeyboardInterrupt
        return real(self, number, work)

    Trainer.train, job.CHECKPOINT_EVERY_S = train, 0
    os.environ["POWERTRIP_CACHE"] = str(scratch / "cut")
    changes = {"outer_momentum": 0.5, "compression": "top_k"}
    asked = job.Job(load_parameters(None, HERE / "scenario.yaml", changes).scenario, as_policy("static:k=1"), 1)
    with suppress(KeyboardInterrupt):
        job.Execution(asked, "cpu", job.Store()).run()
    shutil.copytree(scratch / "cut" / "runs", HERE / "interrupted" / "runs")
    write("runs.json", {"torch": version("torch"), "cases": answers})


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
    promises()
    for part in (runs, figures, federation):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
