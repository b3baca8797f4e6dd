"""What a panel may ask for, of the server or of a notebook's kernel. Each answer is told a piece at a time."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from threading import Lock

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies.fixed_count import Static
from powertrip_lib.core.policies.policy import Round, loss_progress
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.workloads.data_loading import files_present
from powertrip_lib.experiments.parameters import write_scenario

Tell = Callable[..., None]
_SAVING = Lock()


def lacking_data(scenario: Scenario) -> str:
    """What to do before this scenario can train, if anything."""
    if scenario.workload == "gpt" or files_present(str(scenario.workload)):
        return ""
    return f"To train on {scenario.spec.title}, first fetch it where PowerTrip runs: powertrip data {scenario.workload}"


def train(scenario: Scenario, k: int, seed: int, tell: Tell) -> None:
    """Train the static policy, or recall it from the run store. `tell` hears of each round, and may raise to stop."""
    from powertrip_lib.core.training.recipe import resolve_device
    from powertrip_lib.experiments.execution import Execution, Job
    from powertrip_lib.experiments.run_store import Store

    if lack := lacking_data(scenario):
        raise InputError(lack)
    execution = Execution(Job(scenario, Static(k=k), seed), resolve_device(scenario.device), Store())
    losses = []

    def watch(past: Round) -> None:
        losses.append(past.loss)
        target = scenario.target_loss
        tell(
            round_s=past.seconds,
            accuracy=max(0, loss_progress(losses[0], past.loss, target)) if target else past.accuracy,
        )

    run = execution.run(watch)
    tell(status=run.status, rounds=len(run.rounds), seconds=sum(past.seconds for past in run.rounds))


def save(folder: Path, scenario: Scenario, k: int, seed: int, tell: Tell) -> None:
    """Write the settings to a new file."""
    try:
        with _SAVING:
            path = next(path for number in count(1) if not (path := folder / f"scenario-{number}.yaml").exists())
            write_scenario(path, scenario, seeds=[seed], policies=[Static(k=k).label, "powertrip"])
    except (OSError, InputError) as error:
        return tell(problem=str(error))
    tell(message=f"Saved, with k = {k}. Run it: powertrip run {path.name}")
