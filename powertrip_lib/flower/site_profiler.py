"""The Site Profiler (§4): which sites there are, and the power, round trip and bandwidth of each, as measured.

- Round trip: the site times three empty requests to the SuperLink with each report, and gives the quickest.
- Bandwidth: each upload's time, less one round trip and up to 0.5 s that a SuperNode may idle. A site with no upload of
  1 s or more in the last `probe` sends random bytes for about 3 s, at most 64 MB.
- Round trip, seconds a bit and pace are smoothed: each new value counts half.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from flwr.app import ConfigRecord, Message, RecordDict
from pydantic import Field

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import NonNegative, Settings, Share, Whole
from powertrip_lib.flower.aggregator_timing import Timing
from powertrip_lib.flower.site_reporting import MOST_PROBE_BYTES, QUERY
from powertrip_lib.flower.timed_messages import POLL_S, Post, Reply

NEW_WEIGHT = 0.5  # of a new measure in the smoothed one
PROBE_S, LEAST_TRANSFER_S = 3.0, 1.0  # a test transfer aims at the first; under the second, polling blurs it
STALL_S = 0.5  # a SuperNode sleeps this long if its ClientApp has not yet handed over all the bytes
LEAST_PROBE_BYTES, FIRST_PROBE_BYTES = 100_000, 4_000_000
ROLL_CALL_S = 1.0
QUERY_TTL_S = 600


class Report(Settings):
    """What a site says of itself."""

    name: Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")]
    power: Share
    round_trip_s: Annotated[NonNegative, Field(le=60)] | None = None
    labels: Annotated[list[Annotated[Whole, Field(le=10**12)]], Field(min_length=1, max_length=100_000)] | None = None


@dataclass
class Site:
    """One site, which keeps its name and its number when its node starts again under another id."""

    name: str
    node: int | None = None
    power: float = 0.0
    round_trip_s: float = math.nan
    bandwidth_bps: float = math.nan
    labels: list[int] = field(default_factory=lambda: [1])
    gave_labels: bool = False
    silent: bool = True  # until it answers, and again once an answer is overdue or an error
    reported_at: float = -math.inf
    measured_at: float = -math.inf  # of the last transfer that was long enough to tell its bandwidth
    measures: int = 0

    @property
    def usable(self) -> bool:
        """Whether it is there, and its link is known."""
        return not self.silent and self.measured_at > -math.inf


@dataclass(frozen=True)
class _Sent:
    node: int
    at: float
    probe_bytes: int | None  # None for work, which is not a query


def smoothed(old: float, new: float) -> float:
    """A moving average that starts at the first value.

    >>> smoothed(math.nan, 4), smoothed(4, 2)
    (4, 3.0)
    """
    return new if math.isnan(old) else old + NEW_WEIGHT * (new - old)


class SiteProfiler:
    """Asks the sites that are free, and learns from every transfer. It works whenever it is waited on."""

    def __init__(
        self, post: Post, timing: Timing, names: Sequence[str], update_bytes: float, fault: Callable[..., None]
    ) -> None:
        self.post, self.timing, self.fault = post, timing, fault
        self.sites = [Site(name) for name in names]
        self._first_probe = int(min(max(update_bytes / 4, LEAST_PROBE_BYTES), FIRST_PROBE_BYTES))
        self._nodes: set[int] = set()
        self._called_at = -math.inf
        self._sent: dict[str, _Sent] = {}
        self._asked: dict[int, _Sent] = {}  # by node: the query that it owes an answer to
        self._rest_until: dict[int, float] = {}  # by node, after an answer that could not be used
        self._working: set[int] = set()
        self.late: dict[int, float] = {}  # by node: when work that a round went on without is overdue
        self._replies: dict[int, Reply] = {}

    def wait(self, done: Callable[[], object], at_most_s: float) -> bool:
        """Profile until something is so, and say whether it came to be."""
        start = time.monotonic()
        self._poll()
        while not done():
            if time.monotonic() - start >= at_most_s:
                return False
            time.sleep(POLL_S)
            self._poll()
        return True

    def settled(self) -> bool:
        """Whether every node that is connected has been profiled, or has failed to be."""
        return self._nodes <= {site.node for site in self.sites if site.usable} | self._rest_until.keys()

    def exchange(
        self,
        messages: list[Message],
        allowed_s: Callable[[Mapping[int, Reply]], float],
        is_due: Callable[[Mapping[int, Reply], float], bool] = lambda replies, waited_s: False,
    ) -> dict[int, Reply]:
        """Send work, and return the replies by node. How long to wait may depend on those that have come.

        A site that is overdue is lost. One that merely misses a round that `is_due` is `late`, until its reply comes.
        """
        start, self._replies = time.monotonic(), {}
        self._working = {message.metadata.dst_node_id for message in messages}
        ids = self.post.send(messages)
        self._sent |= {id_: _Sent(m.metadata.dst_node_id, start, None) for id_, m in zip(ids, messages, strict=False)}

        def overdue() -> bool:
            return time.monotonic() - start > allowed_s(self._replies)

        self.wait(lambda: not self._working or is_due(self._replies, time.monotonic() - start) or overdue(), math.inf)
        for site in self.sites:
            if site.node in self._working and not overdue():
                self.late[site.node] = start + allowed_s(self._replies)
            elif site.node in self._working:
                self._lose(site, "no reply", f"after {time.monotonic() - start:.0f} s")
        self._working = set()
        self._sent |= {id_: _Sent(self._sent[id_].node, -math.inf, None) for id_ in ids if id_ in self._sent}
        return self._replies

    def site_at(self, node: int) -> Site | None:
        """The site that a node stands for."""
        return next((site for site in self.sites if site.node == node), None)

    def _poll(self) -> None:
        for reply in self.post.collect():
            if not (sent := self._sent.pop(reply.to, None)):
                continue
            if sent.probe_bytes is not None:
                self._take_report(reply, sent)
            elif sent.node in self._working and sent.at > -math.inf:  # else it is the work of an earlier round
                self._working.discard(sent.node)
                self._replies[sent.node] = reply
            else:
                self.late.pop(sent.node, None)
            if reply.message and (site := self.site_at(sent.node)):
                self._measure(site, reply, sent.probe_bytes or 0)
        if (now := time.monotonic()) - self._called_at >= ROLL_CALL_S:
            self._called_at, self._nodes = now, set(self.post.grid.get_node_ids())
            for site in self.sites:
                if site.node is not None and site.node not in self._nodes:
                    self._lose(site, "left", "its node is no longer connected")
                    self._working.discard(site.node)
                    self._asked.pop(site.node, None)
                    site.node = None
        for node in [node for node, overdue_at in self.late.items() if now > overdue_at]:
            del self.late[node]
            if site := self.site_at(node):
                self._lose(site, "no reply", "long after its round's deadline")
        for node in self._nodes - self._working - self.late.keys():
            self._ask_if_due(node, now)

    def _ask_if_due(self, node: int, now: float) -> None:
        site, asked = self.site_at(node), self._asked.get(node)
        if asked:
            if now - asked.at < self.timing.allowed_s(PROBE_S):
                return
            if site and not site.silent:
                self._lose(site, "no reply", "to the profiler")
            self._rest_until[node] = now
            if now - asked.at < 3 * self.timing.allowed_s(PROBE_S):  # then again, in case the query was lost
                return
        elif now < self._rest_until.get(node, 0) or (
            site and site.usable and now - site.reported_at < self.timing.report
        ):
            return
        size = 0 if asked else self._probe_bytes(site, now)
        content = RecordDict({"profile": ConfigRecord({"probe-bytes": size})})
        for id_ in self.post.send([Message(content, node, f"query.{QUERY}", ttl=QUERY_TTL_S)]):
            self._sent[id_] = self._asked[node] = _Sent(node, now, size)

    def _probe_bytes(self, site: Site | None, now: float) -> int:
        if site is None or math.isnan(site.bandwidth_bps):
            return self._first_probe
        # The first measure is soon checked, as it was taken while all the sites started and sent at once.
        if now - site.measured_at < (self.timing.probe if site.measures > 1 else self.timing.report):
            return 0
        return int(min(max(site.bandwidth_bps / 8 * PROBE_S, LEAST_PROBE_BYTES), MOST_PROBE_BYTES))

    def _take_report(self, reply: Reply, sent: _Sent) -> None:
        self._asked.pop(sent.node, None)
        if sent.node not in self._nodes:
            return
        site = self.site_at(sent.node)
        try:
            if not reply.message or "profile" not in reply.message.content.config_records:
                raise InputError(reply.problem or "its answer holds no profile")
            said: Any = reply.message.content["profile"]
            report = Report(**{key: said.get(key.replace("_", "-")) for key in Report.model_fields})
            site = site or self._seat(report.name, sent.node)
        except InputError as error:
            self._rest_until[sent.node] = time.monotonic() + self.timing.report
            self._lose(site or Site(f"node {sent.node}"), "no profile", str(error))
            return
        self._rest_until.pop(sent.node, None)
        site.power, site.silent, site.reported_at = report.power, False, time.monotonic()
        if report.round_trip_s is not None:
            site.round_trip_s = smoothed(site.round_trip_s, report.round_trip_s)
        if report.labels:
            site.labels, site.gave_labels = report.labels, True

    def _seat(self, name: str, node: int) -> Site:
        if not (site := next((site for site in self.sites if site.name == name), None)):
            self.sites.append(site := Site(name))
        elif not site.silent:
            raise InputError(f"another node has the name {name!r}")
        site.node = node
        return site

    def _measure(self, site: Site, reply: Reply, probe_bytes: int) -> None:
        """A reply is announced, and its bytes follow a round trip later, or up to `STALL_S` later still.

        So a transfer shows a range of times. The estimate moves halfway to a slower range, and all the way to a
        quicker one: chance can slow a transfer, but not speed it up.
        """
        if reply.size_bytes is None:
            site.bandwidth_bps, site.measured_at = math.inf, math.inf
            return
        seconds = reply.ended_at - reply.began_at - (0 if math.isnan(site.round_trip_s) else site.round_trip_s)
        bits = 8 * reply.size_bytes
        if reply.size_bytes < LEAST_PROBE_BYTES:
            return
        if seconds >= LEAST_TRANSFER_S or probe_bytes >= MOST_PROBE_BYTES:
            least_s, most_s = max(seconds - STALL_S, POLL_S), max(seconds, POLL_S)
            expected_s = bits / site.bandwidth_bps if site.measured_at > -math.inf else (least_s + most_s) / 2
            site.bandwidth_bps = bits / min(smoothed(expected_s, max(expected_s, least_s)), most_s)
            site.measured_at, site.measures = reply.ended_at, site.measures + 1
        elif probe_bytes:  # too quick to time well, so the next one will be larger
            site.bandwidth_bps = bits / max(seconds, POLL_S)

    def _lose(self, site: Site, kind: str, detail: str) -> None:
        site.silent = True
        self.fault(site.name, kind, detail)
