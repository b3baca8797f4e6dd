"""The round loop: profile, select, train, advance the clock, record."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import duration
from powertrip_lib.core.policies.policy import Policy, Round, View, read_only
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS, Flights, Protocol, Step
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.work import Outcome, Work, assign
from powertrip_lib.core.world.world import World

Watch = Callable[[Round], object]
"""Is shown each round as it ends, and may raise to stop the run."""
Status = Literal["reached", "not reached", "diverged"]
BLOWN_UP = 10
"""A loss of so many times the first round's has blown up."""
WORST_START = 10.0
"""The loss of guessing among 22,000 classes. A classifier with more after one round is no yardstick."""


@dataclass(frozen=True)
class Learner:
    """What turns work into progress: real training, or the planner's token law."""

    labels: np.ndarray  # [sites, classes]: each site's samples
    learn: Callable[[Work], Outcome]
    assign: Callable[[Scenario, np.ndarray, np.ndarray, np.ndarray], Work] = assign  # the selected sites' work


@dataclass(frozen=True)
class Run:
    """One policy in one scenario under one seed.

    >>> from powertrip_lib import Static, run
    >>> result = run(Scenario(max_rounds=2), Static(k=3))
    >>> result.status, result.time_to_accuracy_s, len(result.rounds)
    ('not reached', None, 2)
    """

    policy: str
    seed: int
    target_accuracy: float
    hold_rounds: int
    site_names: tuple[str, ...]
    rounds: tuple[Round, ...]
    target_loss: float | None = None  # if given, it is the target
    gpu_energy_j: float | None = None  # what an NVIDIA GPU really used to train this run
    currency: str = "USD"  # of the rounds' money
    tokens_per_sample: int = 1  # the labels that a sample has

    @classmethod
    def of(cls, scenario: Scenario, policy: Policy, seed: int, names: Sequence[str], rounds: Sequence[Round]) -> "Run":
        """The run that consists of these rounds."""
        target = scenario.target_accuracy, scenario.hold_rounds
        return cls(
            policy.label,
            seed,
            *target,
            tuple(names),
            tuple(rounds),
            scenario.target_loss,
            tokens_per_sample=scenario.tokens_per_sample,
        )

    @property
    def time_to_accuracy_s(self) -> float | None:
        """Simulated seconds until the target had been met for `hold_rounds` rounds in a row, if it ever was."""
        done = _arrival(self.rounds, self)
        return done and sum(past.seconds for past in self.rounds[:done])

    @property
    def status(self) -> Status:
        """How the run ended."""
        if self.time_to_accuracy_s is not None:
            return "reached"
        losses = [past.loss for past in self.rounds]
        return "diverged" if has_diverged(losses, classifier=self.target_loss is None) else "not reached"

    def curve(self) -> pd.DataFrame:
        """One row a round of a simulated run, for `plots.loss_curves`. `tokens` are those that the round merged."""
        table = pd.DataFrame({"policy": self.policy, "seed": self.seed, "round": range(1, len(self.rounds) + 1)})
        return table.assign(
            elapsed_s=np.cumsum([past.seconds for past in self.rounds]),
            tokens=[self.tokens_per_sample * int(past.merged.work.samples.sum()) for past in self.rounds],
            loss=[past.loss for past in self.rounds],
        )

    def weighed(self) -> pd.DataFrame:
        """What the policy weighed before each round, one row a candidate."""
        numbered = enumerate(self.rounds, start=1)
        return pd.DataFrame({"round": number, **row} for number, past in numbered for row in past.weighed)

    def timeline(self) -> pd.DataFrame:
        """One row an update of a simulated run: its site's times, and when and whether its round merged it."""
        rows, end_s = [], 0.0
        for number, past in enumerate(self.rounds, start=1):
            end_s += past.seconds
            for own in (past.merged, past.dropped):
                times = {"start_s": own.start_s, "compute_s": own.compute_s, "delay_s": own.delay_s, "end_s": end_s}
                work = {"steps": own.work.steps, "staleness": own.work.staleness, "dropped": own is past.dropped}
                sites = [self.site_names[site] for site in own.work.sites]
                rows += pd.DataFrame({"round": number, "site": sites} | times | work).to_dict("records")
        return pd.DataFrame(rows)


def arrival(accuracies: Iterable[float], target: float, hold_rounds: int) -> int | None:
    """The first round that ends `hold_rounds` in a row at or above the target.

    >>> arrival([0.8, 0.7, 0.8, 0.9], 0.8, hold_rounds=1), arrival([0.8, 0.7, 0.8, 0.9], 0.8, hold_rounds=2)
    (1, 4)
    """
    held = 0
    for number, accuracy in enumerate(accuracies, start=1):
        held = held + 1 if accuracy >= target else 0
        if held == hold_rounds:
            return number
    return None


def _arrival(rounds: Sequence[Round], aim: Run | Scenario) -> int | None:
    if aim.target_loss is None:
        return arrival((past.accuracy for past in rounds), aim.target_accuracy, aim.hold_rounds)
    return arrival((-past.loss for past in rounds), -aim.target_loss, aim.hold_rounds)


def has_diverged(losses: Sequence[float], classifier: bool = False) -> bool:
    """Whether a run's last loss is not a number, or has blown up. A run may recover from that, so it goes on.

    >>> has_diverged([3.4, 247.0]), has_diverged([3.4, 247.0, 3.0]), has_diverged([5e4, 6e4], classifier=True)
    (True, False, True)
    """
    first = min(abs(losses[0]), WORST_START) if classifier else abs(losses[0])
    return not math.isfinite(losses[-1]) or losses[-1] > BLOWN_UP * first


def is_over(scenario: Scenario, rounds: Sequence[Round]) -> bool:
    """Whether a run ends after these rounds: at its target, at the round limit, or diverged."""
    arrived = scenario.stop_at_target and _arrival(rounds[-scenario.hold_rounds :], scenario)
    return bool(arrived or len(rounds) >= scenario.max_rounds or (rounds and not math.isfinite(rounds[-1].loss)))


def simulate(world: World, learner: Learner, policy: Policy, seed: int, watch: Watch | None = None) -> Run:
    """Run rounds until the target, the round limit or divergence."""
    world, scenario, samples = policy.arrange(world), world.scenario, learner.labels.sum(axis=1)
    rounds: list[Round] = []
    memory: dict[str, Any] = {}
    flying, now_s, warned = NO_FLIGHTS, 0.0, False
    while not is_over(scenario, rounds):
        # Select. With no work under way, the clock first runs on until some site has power.
        start_s = now_s if flying else _wait_for(world, np.flatnonzero(samples), now_s, "No site")
        view = View.of(world, start_s, seed, learner.labels, history=tuple(rounds), memory=memory)
        sites = selection(policy, view) if view.ready.any() else flying.work.sites
        sites = sites[samples[sites] > 0]

        # Put those of the selected sites that have power to work.
        start_s = start_s if flying else _wait_for(world, sites, start_s, f"No site that {policy.label} selects")
        power = world.power.at(start_s)
        sites = sites[power[sites] > 0]
        work = policy.organise(learner.assign(scenario, sites, power, samples), view) if sites.size else NO_FLIGHTS.work

        # Let the protocol end the round, and learn from what it merges.
        protocol = policy.protocol_for(work, view)
        steps = [_checked(protocol, one) for one in protocol.steps_of_round(world, flying, work, start_s)]
        step = reduce(Step.then, steps)
        warned = warned or _warn_of_stall(world, step, len(rounds) + 1)
        outcome = Outcome.of_merges([learner.learn(_to_learn(one, scenario, one is steps[-1])) for one in steps])

        seconds = start_s - now_s + step.seconds
        past = Round(
            step.merged.work.sites,
            seconds,
            **vars(outcome),
            weighed=view.weighed,
            merged=step.merged,
            dropped=step.dropped,
            flying=step.flying,
            asked=work.sites if sites.size else rounds[-1].selected,
            costs=world.bill(step.costs(world, start_s), seconds),
        )
        rounds.append(read_only(past))
        now_s, flying = now_s + seconds, step.flying.a_round_later()
        if watch:
            watch(rounds[-1])
    run = Run.of(scenario, policy, seed, world.sites.names, rounds)
    return replace(run, currency=world.tariffs.currency)


def opening_view(world: World, seed: int) -> View:
    """What a policy sees of a world before the first round, if every site has one sample."""
    start_s = _wait_for(world, np.arange(len(world.sites)), 0, "No site")
    return View.of(world, start_s, seed, labels=np.ones((len(world.sites), 1), int))


def _to_learn(step: Step, scenario: Scenario, scored: bool) -> Work:
    """The merged work, with what training must know of the work that is still under way."""
    work = replace(step.merged.work, awaited=(), scored=scored)
    if not step.flying:
        return work
    work = replace(work, awaited=tuple(np.unique(step.flying.work.staleness).tolist()))
    if scenario.stale_updates != "plain" and not work.lead:
        at_work = len(np.union1d(work.sites, step.flying.work.sites))
        work = replace(work, share=min(len(work.sites) / at_work, 1.0))
    return work


def _checked(protocol: Protocol, step: Step) -> Step:
    name = type(protocol).__name__
    if not (isinstance(step, Step) and all(isinstance(part, Flights) for part in step[1:]) and step.merged):
        raise InputError(f"{name}.step should return Step(seconds, merged), with at least one update in `merged`.")
    if not 0 <= step.seconds < math.inf:
        raise InputError(f"{name}.step made a round of {step.seconds} seconds.")
    return step._replace(seconds=float(step.seconds))


def _warn_of_stall(world: World, step: Step, number: int) -> bool:
    """Whether the round spent most of its time waiting for a site without power, while another had done."""
    flights = step.merged
    last = flights[[flights.left_s(0).argmax()]]
    dark_s = world.power.dark_s(last.work.sites, last.start_s, last.compute_s).item()
    if stalled := not world.scenario.ends_together and 0 < step.seconds / 2 < min(dark_s, np.ptp(flights.left_s(0))):
        warnings.warn(
            f"Round {number} took {duration(step.seconds)}, as it waited for {world.sites.names[last.work.sites[0]]},"
            " which lost its power. With protocol=deadline:after=60s, say, a round goes on without such a site.",
            stacklevel=2,
        )
    return bool(stalled)


def _wait_for(world: World, sites: np.ndarray, now_s: float, subject: str) -> float:
    start_s = world.power.next_on_s(sites, now_s)
    if math.isinf(start_s):
        raise InputError(f"{subject} ever has both power and data, so nothing can train. Check `power`.")
    return start_s


def selection(policy: Policy, view: View, may_idle: bool = False) -> np.ndarray:
    """The sites that a policy selects, checked, as numbers."""
    names = view.sites.names
    try:
        given: Any = policy.select(view)
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise InputError(
            f"{policy.label} may not change what it sees, which is read-only. Change a .copy()."
        ) from error
    chosen = np.ravel(given if isinstance(given, np.ndarray | int | str) else list(given or ()))
    where = f"in round {len(view.history) + 1}, {policy.label} selected"
    if not chosen.size and may_idle:
        return np.zeros(0, np.int64)
    if not chosen.size:
        raise InputError(f"A round needs a site, but {where} none.")
    if chosen.dtype.kind == "U":
        number_of = {name: number for number, name in enumerate(names)}
        numbers = np.array([number_of.get(name, -1) for name in chosen])
    else:
        numbers = chosen if chosen.dtype.kind in "iu" else np.full(len(chosen), -1)
    if (strange := (numbers < 0) | (numbers >= len(names))).any():
        raise InputError(f"Sites are names or numbers from 0 to {len(names) - 1}, but {where} {chosen[strange][0]}.")
    if (counts := np.bincount(numbers)).max() > 1:
        raise InputError(f"A site trains once a round, but {where} {names[counts.argmax()]} twice.")
    return numbers.astype(np.int64)
