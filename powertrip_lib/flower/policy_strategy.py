"""Any of our policies as a Flower strategy."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from logging import INFO
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Run, is_over
from powertrip_lib.core.training.compression import Codec
from powertrip_lib.experiments.execution import Job
from powertrip_lib.flower.aggregator_timing import Timing
from powertrip_lib.flower.global_model import GlobalModel, Unusable
from powertrip_lib.flower.measured_pace import Pace, Replies
from powertrip_lib.flower.measured_view import Plan, deployable, measured_view, plan_round
from powertrip_lib.flower.prometheus_metrics import serving
from powertrip_lib.flower.reply_numbers import mean_metrics, number_in, score_of
from powertrip_lib.flower.round_recorder import Recorder, sole_use
from powertrip_lib.flower.site_profiler import SiteProfiler
from powertrip_lib.flower.timed_messages import Post

MOST_EMPTY_ROUNDS = 5
RETRY_S = 1.0
Evaluate = Callable[[int, ArrayRecord], MetricRecord | None]


class PolicyStrategy(Strategy):
    """Trains on the sites that a policy selects from their measured profiles, until the scenario's target.

    The ClientApp needs `add_profiler`, and otherwise answers as it would for Flower's FedAvg.

    Args:
        scenario: gives the target, the round limit, the work of a round and the outer optimiser.
        out: a folder for the record and the checkpoint. A run that it holds is resumed.
        min_sites: how many sites to wait for before the first round.
        metrics_port, metrics_host: where to serve Prometheus metrics.

    >>> strategy = PolicyStrategy("static:k=3", Scenario(target_accuracy=0.9), min_sites=5)
    """

    codec: Codec | None = None  # the ready app's sites send encoded updates, not arrays
    sent_bytes: float | None = None  # and their size is known before the first one comes

    def __init__(
        self,
        policy: Policy | str,
        scenario: Scenario,
        *,
        seed: int = 0,
        out: Path | str | None = None,
        min_sites: int = 1,
        timing: Timing | None = None,
        metrics_port: int | None = None,
        metrics_host: str = "127.0.0.1",
    ) -> None:
        self._job = Job(scenario, deployable(policy, scenario), seed)
        self._folder, self._min_sites, self._timing = Path(out) if out else None, min_sites, timing or Timing()
        self._served_at = None if metrics_port is None else (metrics_port, metrics_host)
        self._scorers: list[int] = []
        self._strikes: Counter[str] = Counter()  # spoilt updates in a row
        self._rests_for: Counter[str] = Counter()  # selections that a site sits out after a spoilt update

    @property
    def run(self) -> Run:
        """After `start`: the rounds, in the simulator's form."""
        return self._recorder.progress.run(self._job)

    @property
    def faults(self) -> list[dict[str, Any]]:
        """After `start`: what went wrong, each with its `round`, `site`, `kind` and `detail`."""
        return self._recorder.progress.faults

    def summary(self) -> None:
        """Log what is run."""
        log(INFO, "PowerTrip selects sites by %s", self._job.policy.label)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int | None = None,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Evaluate | None = None,
    ) -> Result:
        """As Flower's, but it stops at the target, resumes, and shows the policy each round's evaluation.

        That is `evaluate_fn`'s `accuracy` and `loss`, or without one the mean over the sites that trained.
        `num_rounds` replaces the scenario's `max_rounds`, and `timeout` bounds every wait.
        """
        if num_rounds is not None:
            self._job = Job(self._job.scenario.replace(max_rounds=num_rounds), self._job.policy, self._job.seed)
        scenario, result, empty, self._timeout = self._job.scenario, Result(), 0, timeout
        if scenario.compression != "none" and not self.codec:
            raise InputError("compression is done by the ready app's sites. Your own send what they send.")
        self._model = GlobalModel(initial_arrays, scenario, self.codec)
        self._pace = Pace(self.sent_bytes or initial_arrays.count_bytes())
        self.summary()
        with sole_use(self._folder), ExitStack() as stack:
            recorder = self._recorder = stack.enter_context(Recorder(self._job, self._folder))
            if self._served_at:
                stack.enter_context(serving(recorder.progress, *self._served_at))
            if recorder.resumed_arrays:
                self._model.restore(recorder.resumed_arrays)
            if not is_over(scenario, recorder.history):
                self._join(grid, stack)
            last_end = time.monotonic()
            while not is_over(scenario, recorder.history):
                number = len(recorder.history) + 1
                work = self.configure_train(number, self._model.arrays(), train_config or ConfigRecord(), grid)
                self._pace.begin(self._plan)
                self._pace.end(replies := self._exchange(work, self._pace.expected_s, self._pace.is_due))
                arrays, metrics = self.aggregate_train(number, _messages(replies))
                if arrays is None:
                    if (empty := empty + 1) == MOST_EMPTY_ROUNDS:
                        raise recorder.gave_up(f"No update could be used in {empty} tries of round {number}.")
                    continue
                result.train_metrics_clientapp[number], empty = metrics or MetricRecord(), 0
                if evaluate_fn:
                    score = result.evaluate_metrics_serverapp[number] = evaluate_fn(number, arrays) or MetricRecord()
                else:
                    score = self._score_at_sites(number, arrays, evaluate_config or ConfigRecord(), grid)
                    result.evaluate_metrics_clientapp[number] = score
                seconds, last_end = time.monotonic() - last_end, time.monotonic()
                self._record(seconds, *score_of(score))
        result.arrays = self._model.arrays()
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask the policy, and give each of its sites the model with its `local-steps` and `batch-size`."""
        start = time.monotonic()
        while not (plan := self._next_plan()):
            if time.monotonic() - start > self._timeout:
                raise self._recorder.gave_up(f"No site that the policy selects was ready for {self._timeout:g} s.")
            self._profiler.wait(lambda: False, RETRY_S)
        self._plan: Plan = plan
        done = sum(float(np.mean(past.get("steps", 0))) for past in self._recorder.progress.rounds)  # for a schedule
        work, told = plan.work[:], {**config, "server-round": server_round, "steps-done": float(done)}
        asked = np.column_stack([work.steps, work.batch, work.batch - work.short]).tolist()
        keys = "local-steps", "batch-size", "last-batch-size"
        return [
            self._message("train", node, arrays, told | dict(zip(keys, own, strict=True)))
            for node, own in zip(plan.nodes, asked, strict=True)
            if own[1]
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Average the updates that can be used, in the order of the sites' numbers, and report the others."""
        contents = {reply.metadata.src_node_id: reply.content for reply in replies}
        work, updates, weights = self._plan.work, [], []
        self._trained: dict[int, RecordDict] = {}
        for number, node, weight in zip(work.sites.tolist(), self._plan.nodes, work.weight, strict=True):
            site = self._profiler.sites[number]
            if (content := contents.get(node)) is None:
                continue
            site.power = min(number_in(content, "power", default=site.power), 1)
            if not site.power and not content.array_records:
                self._recorder.fault(site.name, "lost power", "it gave up its work")
                continue
            try:
                updates.append(self._model.update_in(content))
            except Unusable as problem:
                self._rest(site.name, *problem.args)
                continue
            if not site.gave_labels and (samples := int(number_in(content, "num-examples", default=0))):
                per_site = self._job.scenario.work == "per_site"
                weight, site.labels = weight * (samples / sum(site.labels) if per_site else 1), [samples]
            weights.append(weight)
            self._strikes.pop(site.name, None)
            self._trained[number] = content
        if not updates:
            return None, None
        self._agreement = self._model.move(updates, np.array(weights) * work.weight.sum() / sum(weights))
        return self._model.arrays(), mean_metrics(self._trained.values())

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask the sites that have just trained to score the new model."""
        told = {**config, "server-round": server_round}
        return [self._message("evaluate", node, arrays, told) for node in self._scorers]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        """The sites' metrics, weighted by their `num-examples`."""
        return mean_metrics(reply.content for reply in replies)

    def _join(self, grid: Grid, stack: ExitStack) -> None:
        """Wait for the sites, and for their first profiles."""
        post, recorder = stack.enter_context(closing(Post(grid))), self._recorder
        self._profiler = SiteProfiler(
            post, self._timing, recorder.progress.names, self._pace.update_bytes, recorder.fault
        )
        sites, wait_s = self._profiler.sites, min(self._timing.join, self._timeout)

        def joined() -> int:
            return sum(site.usable for site in sites)

        self._profiler.wait(lambda: joined() >= self._min_sites and self._profiler.settled(), wait_s)
        if joined() < self._min_sites:
            raise recorder.gave_up(f"{joined()} of {self._min_sites} sites joined in {wait_s:g} s.")
        if not recorder.history:  # so that a site's number does not depend on who answered first
            sites.sort(key=lambda site: site.name)

    def _score_at_sites(self, number: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid) -> MetricRecord:
        """By the sites that trained, or if they all fail now, by any that are left."""
        for scorers in (self._trained, range(len(self._profiler.sites))):
            self._scorers = [site.node for at in scorers if (site := self._profiler.sites[at]).usable and site.node]
            asked = self.configure_evaluate(number, arrays, config, grid)
            answers = _messages(self._exchange(asked, lambda _: self._pace.waited_s))
            if score := self.aggregate_evaluate(number, answers):
                return score
        raise self._recorder.gave_up(f"No site evaluated round {number}. Give an evaluate_fn, or mend the sites.")

    def _next_plan(self) -> Plan | None:
        sites, recorder, pace = self._profiler.sites, self._recorder, self._pace
        recorder.sites(sites)
        sizes = {"update_size": pace.update_bytes} | ({"compute_time": pace.compute_s} if pace.compute_s > 0 else {})
        resting = [site.name in self._rests_for or site.node in self._profiler.late for site in sites]
        self._rests_for -= Counter(self._rests_for.keys())
        view = measured_view(self._job, sites, resting, sizes, recorder.history, recorder.progress.memory)
        return plan_round(self._job, view, sites)

    def _message(self, kind: str, node: int, arrays: ArrayRecord, config: dict[str, Any]) -> Message:
        content = RecordDict({"arrays": arrays, "config": ConfigRecord(config)})
        return Message(content, node, kind, ttl=self._timeout, group_id=str(config["server-round"]))

    def _exchange(self, messages: Iterable[Message], expected_s: Callable[[Replies], float], *is_due: Any) -> Replies:
        """The replies that came in time. Errors are reported."""

        def allowed_s(replies: Replies) -> float:
            return float(np.fmin(self._timing.allowed_s(expected_s(replies)), self._timeout))

        replies = self._profiler.exchange(list(messages), allowed_s, *is_due)
        for node, reply in replies.items():
            if not reply.message and (site := self._profiler.site_at(node)):
                self._rest(site.name, "failed", reply.problem)
        return replies

    def _rest(self, site: str, kind: str, detail: str) -> None:
        self._recorder.fault(site, kind, detail)
        self._rests_for[site] = 2 ** self._strikes[site]
        self._strikes[site] += 1

    def _record(self, seconds: float, accuracy: float, loss: float) -> None:
        view, work = self._plan.view, self._plan.work
        names = [self._profiler.sites[site].name for site in self._trained]
        losses = [number_in(content, "train_loss", "loss", default=1.0) for content in self._trained.values()]
        facts = {"sites": names, "seconds": seconds, "accuracy": accuracy, "loss": loss, "site_losses": losses}
        facts["agreement"] = self._agreement
        done = np.isin(work.sites, list(self._trained))
        facts |= {key: getattr(work[done], key).tolist() for key in ("steps", "batch", "short")}
        if isinstance(self._plan.protocol, Deadline):
            facts["dropped"] = [self._profiler.sites[site].name for site in work.sites[~done]]
        facts |= {"overhead_s": seconds - self._pace.useful_s, "received_bytes": self._pace.received_bytes}
        self._recorder.sites(self._profiler.sites)
        self._recorder.round(facts | {"weighed": view.weighed}, view.memory, self._model.saved())


def _messages(replies: Replies) -> list[Message]:
    return [reply.message for reply in replies.values() if reply.message]
