"""Any of our policies as a Flower strategy."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from powertrip_lib.errors import InputError
from powertrip_lib.experiments.job import Job
from powertrip_lib.flower.metrics import Metrics
from powertrip_lib.flower.post import Post, Reply
from powertrip_lib.flower.profiler import SiteProfiler, smoothed
from powertrip_lib.flower.progress import Progress
from powertrip_lib.flower.replies import mean_metrics, number_in, score_of
from powertrip_lib.flower.selecting import Plan, deployable, measured_view, plan_round
from powertrip_lib.flower.timing import Timing
from powertrip_lib.flower.updates import GlobalModel, Unusable
from powertrip_lib.policies.base import Policy, View
from powertrip_lib.scenario import Scenario
from powertrip_lib.simulation import Run, is_over
from powertrip_lib.training.compression import Codec
from powertrip_lib.world.work import work_s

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
        self._job = Job(scenario, deployable(policy), seed)
        self._folder, self._min_sites, self._timing = out and Path(out), min_sites, timing or Timing()
        self._served = metrics_port, metrics_host
        self._metrics: Metrics | None = None
        self._strikes: Counter[str] = Counter()
        self._rests_for: Counter[str] = Counter()  # selections that a site sits out after a spoilt update

    @property
    def run(self) -> Run:
        """After `start`: the rounds, in the simulator's form."""
        return self._progress.run(self._job)

    @property
    def faults(self) -> list[dict[str, Any]]:
        """After `start`: what went wrong, each with its `round`, `site`, `kind` and `detail`."""
        return self._progress.faults

    def summary(self) -> None:
        """Log what is run."""
        log(INFO, "PowerTrip selects sites by %s; %d rounds are done", self._job.policy.label, len(self._history))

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
        result, empty, self._timeout = Result(), 0, timeout
        with ExitStack() as stack:
            self._begin(grid, initial_arrays, stack)
            last_end = time.monotonic()
            while not is_over(self._job.scenario, self._history):
                number, arrays = len(self._history) + 1, self._model.arrays()
                messages = list(self.configure_train(number, arrays, train_config or ConfigRecord(), grid))
                new, metrics = self.aggregate_train(number, self._train(messages))
                if new is None:
                    if (empty := empty + 1) == MOST_EMPTY_ROUNDS:
                        raise InputError(f"No update could be used in {empty} tries of round {number}. {self._last()}")
                    continue
                result.train_metrics_clientapp[number], empty = metrics or MetricRecord(), 0
                if evaluate_fn:
                    score = result.evaluate_metrics_serverapp[number] = evaluate_fn(number, new) or MetricRecord()
                else:
                    asked = list(self.configure_evaluate(number, new, evaluate_config or ConfigRecord(), grid))
                    score = self.aggregate_evaluate(number, self._evaluate(asked)) or MetricRecord()
                    result.evaluate_metrics_clientapp[number] = score
                seconds, last_end = time.monotonic() - last_end, time.monotonic()
                self._record(seconds, *score_of(score, self._history if not evaluate_fn else None))
        result.arrays = self._model.arrays()
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask the policy, and give each of its sites the model with its `local-steps` and `batch-size`."""
        start = time.monotonic()
        while not (plan := plan_round(self._job, self._view())):
            if time.monotonic() - start > self._timeout:
                raise InputError(f"No site that the policy selects was ready for {self._timeout:g} s. {self._last()}")
            self._profiler.wait(lambda: False, RETRY_S)
            self._rests_for -= Counter(self._rests_for.keys())
        self._rests_for -= Counter(self._rests_for.keys())
        self._plan: Plan = plan
        work = plan.work
        return [
            self._message("train", site, arrays, {**config, "local-steps": int(steps), "batch-size": int(batch)})
            for site, steps, batch in zip(work.sites, work.steps, work.batch, strict=True)
            if batch
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Average the updates that can be used, in the order of the sites' numbers, and report the others."""
        contents = {reply.metadata.src_node_id: reply.content for reply in replies}
        work, updates, weights = self._plan.work, [], []
        self._trained: dict[int, RecordDict] = {}
        for number, weight in zip(work.sites.tolist(), work.weight, strict=True):
            site = self._profiler.sites[number]
            if (content := contents.get(self._nodes.get(number, -1))) is None:
                continue
            site.power = min(number_in(content, "power", default=site.power), 1)
            if not site.power and not content.array_records:
                self._fault(site.name, "lost power", "it gave up its work")
                continue
            try:
                updates.append(self._model.update_in(content))
            except Unusable as problem:
                self._fault(site.name, *problem.args)
                self._rest(site.name)
                continue
            if not site.gave_labels and (samples := int(number_in(content, "num-examples", default=0))):
                per_site = self._job.scenario.work == "per_site"
                weight, site.labels = weight * (samples / sum(site.labels) if per_site else 1), [samples]
            weights.append(weight)
            self._trained[number] = content
        if not updates:
            return None, None
        self._model.move(updates, np.array(weights) * work.weight.sum() / sum(weights))
        return self._model.arrays(), mean_metrics(self._trained.values())

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask the sites that have just trained to score the new model."""
        return [self._message("evaluate", site, arrays, dict(config)) for site in self._trained]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        """The sites' metrics, weighted by their `num-examples`."""
        return mean_metrics(reply.content for reply in replies)

    def _begin(self, grid: Grid, initial_arrays: ArrayRecord, stack: ExitStack) -> None:
        if self._job.scenario.compression != "none" and not self.codec:
            raise InputError("compression is done by the ready app's sites. Your own send what they send.")
        self._progress, saved = Progress.begin(self._job, self._folder or None)
        self._history, self._nodes = self._progress.history(), dict[int, int]()
        stack.push(self._note_error)
        self._model = GlobalModel(initial_arrays, self._job.scenario, self.codec)
        if saved:
            self._model.restore(saved)
        self._update_bytes, self._compute_s = self.sent_bytes or initial_arrays.count_bytes(), math.nan
        if self._served[0] is not None:
            self._metrics = stack.enter_context(closing(Metrics(self._served[0], self._served[1])))
        post = stack.enter_context(closing(Post(grid)))
        self._profiler = SiteProfiler(post, self._timing, self._progress.names, self._update_bytes, self._fault)
        self.summary()
        if is_over(self._job.scenario, self._history):
            return
        sites, wait_s = self._profiler.sites, min(self._timing.join, self._timeout)
        self._profiler.wait(
            lambda: sum(s.usable for s in sites) >= self._min_sites and self._profiler.settled(), wait_s
        )
        if (count := sum(site.usable for site in sites)) < self._min_sites:
            raise InputError(f"{count} of {self._min_sites} sites joined in {wait_s:g} s. {self._last()}")
        if not self._history:  # so that a site's number does not depend on who answered first
            sites.sort(key=lambda site: site.name)

    def _view(self) -> View:
        self._note_sites()
        compute_s = self._job.scenario.compute_time if math.isnan(self._compute_s) else self._compute_s
        sizes, sites = {"update_size": self._update_bytes, "compute_time": compute_s}, self._profiler.sites
        resting = [site.name in self._rests_for for site in sites]
        return measured_view(self._job, sites, resting, sizes, self._history, self._progress.memory)

    def _message(self, kind: str, site: int, arrays: ArrayRecord, config: dict[str, Any]) -> Message:
        number = len(self._history) + 1
        content = RecordDict({"arrays": arrays, "config": ConfigRecord(config | {"server-round": number})})
        node = self._nodes[int(site)] = self._profiler.sites[site].node or self._nodes[site]
        return Message(content, node, kind, ttl=self._timeout, group_id=str(number))

    def _train(self, messages: list[Message]) -> list[Message]:
        """Wait as long as the round should take, by the pace of the sites; the first reply tells what that is."""
        view, work, start = self._plan.view, self._plan.work, time.monotonic()
        unit_s = work_s(view.scenario, work.steps, work.batch) / view.power[work.sites] / view.scenario.compute_time
        unit_of = {self._nodes.get(site): unit for site, unit in zip(work.sites.tolist(), unit_s, strict=True)}

        def busy_s(reply: Reply) -> float:
            assert reply.message
            return number_in(reply.message.content, "busy-s", default=reply.began_at - start)

        def pace(replies: Mapping[int, Reply]) -> float:
            """The `compute_time` that these replies show."""
            paces = [
                busy_s(r) / unit_of[node]
                for node, r in replies.items()
                if r.message and r.message.content.array_records
            ]
            return smoothed(self._compute_s, max(float(np.median(paces)), 1e-6)) if paces else self._compute_s

        def allowed_s(replies: Mapping[int, Reply]) -> float:
            expected_s = (pace(replies) * unit_s + view.delay_s[work.sites]).max()
            return self._timeout if math.isnan(expected_s) else min(self._timing.allowed_s(expected_s), self._timeout)

        replies = self._profiler.exchange(messages, allowed_s)
        self._compute_s, self._waited_s = pace(replies), time.monotonic() - start
        whole = [reply for reply in replies.values() if reply.message and reply.message.content.array_records]
        self._received = sum(reply.size_bytes or 0 for reply in whole)
        self._update_bytes = float(np.median([r.size_bytes or self._update_bytes for r in whole] or self._update_bytes))
        self._useful_s = max((busy_s(reply) + reply.ended_at - reply.began_at for reply in whole), default=0)
        return self._messages_in(replies)

    def _evaluate(self, messages: list[Message]) -> list[Message]:
        allowed_s = min(self._timing.allowed_s(self._waited_s), self._timeout)
        return self._messages_in(self._profiler.exchange(messages, lambda _: allowed_s))

    def _messages_in(self, replies: Mapping[int, Reply]) -> list[Message]:
        for site in self._profiler.sites:
            if (reply := replies.get(site.node or -1)) and not reply.message:
                self._fault(site.name, "failed", reply.problem)
                self._rest(site.name)
        return [reply.message for reply in replies.values() if reply.message]

    def _rest(self, name: str) -> None:
        self._rests_for[name] = 2 ** self._strikes[name]
        self._strikes[name] += 1

    def _record(self, seconds: float, accuracy: float, loss: float) -> None:
        progress, names = self._progress, [self._profiler.sites[site].name for site in self._trained]
        self._note_sites()
        losses = [number_in(content, "train_loss", "loss", default=1.0) for content in self._trained.values()]
        progress.memory = self._plan.view.memory
        progress.rounds.append(
            {"sites": names, "seconds": seconds, "accuracy": accuracy, "loss": loss if math.isfinite(loss) else None}
            | {"site_losses": losses, "weighed": self._plan.view.weighed, "overhead_s": seconds - self._useful_s}
        )
        self._history = progress.history()
        log(INFO, "Round %d: %s; %.1f s; accuracy %.3f", len(self._history), ", ".join(names), seconds, accuracy)
        if self._metrics:
            self._metrics.observe_round(len(self._history), seconds, names, accuracy, loss, self._received)
        if self._folder:
            progress.checkpoint(self._job, self._folder, self._model.saved())

    def _note_sites(self) -> None:
        sites, progress = self._profiler.sites, self._progress
        if progress.rounds:
            for site in sites[len(progress.sites) :]:
                self._fault(site.name, "joined late", "it can train from now on")
        rows = [(s.name, s.power, s.round_trip_s, s.bandwidth_bps, s.usable) for s in sites]
        keys = ("site", "power", "round_trip_s", "bandwidth_bps", "connected")
        finite = [[None if isinstance(v, float) and not math.isfinite(v) else v for v in row] for row in rows]
        progress.sites = [dict(zip(keys, row, strict=True)) for row in finite]
        if self._metrics:
            self._metrics.observe_sites(*zip(*rows, strict=True))

    def _fault(self, site: str, kind: str, detail: str) -> None:
        detail = "".join(letter if letter.isprintable() else " " for letter in detail[:300])
        fault = {"round": len(self._history) + 1, "site": site, "kind": kind, "detail": detail}
        if fault not in self._progress.faults:
            self._progress.faults.append(fault)
            log(WARNING, "Round %d, %s: %s (%s)", *fault.values())
            if self._metrics:
                self._metrics.count_fault(site, kind)
            if self._folder:
                self._progress.write(self._folder)

    def _last(self) -> str:
        return "".join("The last fault: {site}, {kind} ({detail}).".format(**fault) for fault in self.faults[-1:])

    def _note_error(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self._folder and isinstance(error, Exception):
            self._progress.error = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self._progress.write(self._folder)
