"""What a site's GPUs drew: power over time, energy, and the power that they left spare."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import DURATION, J_PER_KWH, POWER, Measure
from powertrip_lib.cluster.telemetry.gpu_log import Clock, GpuLog
from powertrip_lib.cluster.telemetry.gpu_usage import Usage, usage_of
from powertrip_lib.cluster.telemetry.telemetry_sources import read_gpu_logs
from powertrip_lib.core.world.fleet import host_w
from powertrip_lib.sites.power_trace import MAX_READINGS
from powertrip_lib.tables.notes import note

FORMAT_VERSION = 1
MAX_CELLS = 20_000_000
_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)


def read_telemetry(
    source: Path | str,
    *,
    columns: str | None = None,
    gpus: int | None = None,
    interval: str | float | None = None,
    timezone: str | None = None,
    unit: str | None = None,
    query: str | None = None,
    last: str | float | None = None,
    until: str | None = None,
) -> "Telemetry":
    """An nvidia-smi log, DCGM scrapes, a reply of Prometheus, or a live Prometheus at an http(s) address.

    The options are those of `powertrip telemetry`; see docs/telemetry.md. What is assumed or left out is a warning.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     log = Path(folder, "gpu.csv")
    ...     _ = log.write_text("timestamp, index, power.draw [W]\\n2025/03/14 09:00:00, 0, 250 W\\n"
    ...                        "2025/03/14 09:00:10, 0, 350 W\\n")
    ...     float(read_telemetry(log).energy_j)
    3000.0
    """
    interval_s, last_s = _seconds("interval", interval), _seconds("last", last)
    return Telemetry(*read_gpu_logs(str(source), columns, gpus, interval_s, timezone, unit, query, last_s, until))


@dataclass(frozen=True)
class Telemetry:
    """Some GPUs' readings. A figure that they cannot give, such as the energy of one reading, is NaN."""

    logs: list[GpuLog]
    clock: Clock

    @cached_property
    def _usages(self) -> list[Usage]:
        return [usage_of(log, timed=self.clock != "none") for log in self.logs]

    @cached_property
    def by_gpu(self) -> pd.DataFrame:
        """One row a GPU. `counter_j` is the last value of its energy counter, which counts from the driver's start."""
        rows = []
        for log, usage in zip(self.logs, self._usages, strict=True):
            timed = usage.seconds > 0 and self.clock != "none"
            watts = log.watts.to_numpy(float)
            if timed and not len(watts):
                watts = usage.joules / np.diff(usage.times_s)
            mean_w, peak_w = (np.nanmean(watts), np.nanmax(watts)) if len(watts) else (np.nan, np.nan)
            rows.append(
                {
                    "gpu": log.name,
                    "readings": max(map(len, (log.watts, *log.counters_j))),
                    "seconds": usage.seconds if timed else np.nan,
                    "mean_power_w": usage.energy_j / usage.seconds if timed else mean_w,
                    "peak_power_w": peak_w,
                    "limit_w": log.limit_w,
                    "energy_j": usage.energy_j if usage.seconds else np.nan,
                    "counter_j": sum(part.iloc[-1] for part in log.counters_j) if log.counters_j else np.nan,
                }
            )
        return pd.DataFrame(rows)

    @property
    def gpus(self) -> int:
        """How many GPUs the log names, with or without readings."""
        return sum(log.count for log in self.logs)

    @property
    def mean_power_w(self) -> float:
        """Of one GPU: the energy over the GPU-seconds that were measured, or without times the mean reading."""
        table = self.by_gpu.assign(count=[log.count for log in self.logs]).dropna(subset="mean_power_w")
        weights = table.seconds.fillna(0) if table.seconds.any() else table.readings
        return float((table.mean_power_w * weights).sum() / (table["count"] * weights).sum()) if len(table) else np.nan

    @property
    def energy_j(self) -> float:
        """Of all GPUs, in the time that was measured."""
        return float(self.by_gpu.energy_j.sum(min_count=1))

    @cached_property
    def _span_s(self) -> tuple[float, float]:
        ends = [usage.times_s[[0, -1]] for usage in self._usages if usage.seconds and self.clock != "none"]
        return (float(np.min(ends)), float(np.max(ends))) if ends else (np.nan, np.nan)

    @property
    def duration_s(self) -> float:
        """From the first reading to the last, pauses included."""
        return self._span_s[1] - self._span_s[0]

    def step_for(self, rows: int) -> int:
        """A round number of seconds that cuts the log into about this many rows, or fewer."""
        least_s = self._timed_s() / rows
        return next((step_s for step_s in _STEPS_S if step_s >= least_s), 86_400 * math.ceil(least_s / 86_400))

    def power(self, step: str | float | None = None) -> pd.DataFrame:
        """Mean watts in each step from its time on, a column for each GPU; NaN where it was not measured.

        Steps start at multiples of their length, so that the traces of different sites line up.
        """
        step_s = _seconds("step", step) or self.step_for(500)
        rows = self._timed_s() / step_s
        if rows > MAX_READINGS - 2 or rows * len(self.logs) > MAX_CELLS:
            limits = f"{MAX_READINGS:,} rows or {MAX_CELLS:,} values"
            raise InputError(f"A step of {step_s:g} s is over the limit of {limits}. Give a longer --step.")
        edges_s = step_s * np.arange(math.floor(self._span_s[0] / step_s), math.ceil(self._span_s[1] / step_s) + 1)
        watts = {}
        for log, usage in zip(self.logs, self._usages, strict=True):
            joules, seconds = usage.between(edges_s)
            watts[log.name] = joules / np.where(seconds > 1e-5, seconds, np.nan)
        if self.clock == "date":
            times = pd.to_datetime((edges_s[:-1] * 1000).round().astype(np.int64), unit="ms", utc=True)
            return pd.DataFrame(watts, times.rename("time"))
        return pd.DataFrame(watts, pd.Index(edges_s[:-1], name="time_s"))

    def spare_power(
        self, budget: str | float | None = None, step: str | float | None = None, host_power: str | float | None = None
    ) -> pd.DataFrame:
        """What the GPUs and their hosts left of a budget, in `spare_kw` and as a share in `power`.

        Without a fixed `host_power`, a host follows its GPU, by the fleet's rule for their rated powers.
        The budget is by default the GPUs' power limits plus their hosts. Where a GPU was not measured it counts at
        its peak, so that a hole in the log never looks like spare power.
        """
        if partial := next((log.partial for log in self.logs if log.partial), ""):
            remedy = "Ask Prometheus again; or, if no GPU is missing, remove the warnings from a saved reply"
            raise InputError(f"The reply warns {partial!r}, and a missing GPU would look like spare power. {remedy}.")
        step_s = _seconds("step", step) or self.step_for(500)
        if step_s % 1:
            raise InputError(f"A trace of spare power has steps of whole seconds, not {step_s:g} s. Change --step.")
        watts = self.power(step_s)

        def with_hosts(gpus_w: Any) -> Any:
            if host_power is None:
                return gpus_w + host_w(gpus_w)
            return gpus_w + _parsed("host-power", host_power, POWER) * self.gpus

        if len(watts) < 2:
            raise InputError(
                f"A trace needs two steps, and the log covers {self.duration_s:g} s. Give a shorter --step."
            )
        limits_w = with_hosts(self.by_gpu.limit_w.sum(skipna=False))
        budget_w = limits_w if budget is None else _parsed("budget", budget, POWER)
        if not budget_w > 0:
            cause = "The log does not give every GPU's power limit" if budget is None else "The budget is 0 W"
            raise InputError(f"{cause}. Give the site's power with --budget, like 10kW.")
        peaks = self.by_gpu.set_index("gpu")
        worst_w = peaks.peak_power_w.fillna(peaks.limit_w).fillna(peaks.peak_power_w.max())
        if holes := int(watts.isna().any(axis=1).sum()):
            note(f"In {holes:,} of {len(watts):,} steps some GPU was not measured, and counts at its peak.")
        spare_w = budget_w - with_hosts(np.where(watts.isna(), worst_w, watts).sum(axis=1))
        if over := int((spare_w < 0).sum()):
            note(f"In {over:,} of {len(watts):,} steps the draw is over the budget, and nothing is spare.")
        spare_w = spare_w.clip(0)
        return pd.DataFrame({"power": spare_w / budget_w, "spare_kw": spare_w / 1000}, watts.index)

    def to_json(self, step: str | float | None = None) -> str:
        """The totals, each GPU, and the power of all over time; null for what is not known."""
        over_time = []
        if step is not None or self.duration_s > 0:
            total = total_power(self.power(step))
            times = [time.isoformat() for time in total.index] if self.clock == "date" else total.index
            over_time = _records(pd.DataFrame({total.index.name: times}).join(total.reset_index(drop=True)))
        totals = {name: getattr(self, name) for name in ("gpus", "mean_power_w", "energy_j", "duration_s")}
        (known,) = _records(pd.DataFrame([totals | {"energy_kwh": self.energy_j / J_PER_KWH}]))
        values = {"format_version": FORMAT_VERSION, **known, "by_gpu": _records(self.by_gpu), "power": over_time}
        return json.dumps(values, indent=2, allow_nan=False)

    def _timed_s(self) -> float:
        if not self.duration_s > 0:
            remedy = (
                "Give the time between them with --interval" if self.by_gpu.readings.max() > 1 else "Log for longer"
            )
            raise InputError(f"Power over time needs two readings with times. {remedy}.")
        return self.duration_s


def total_power(watts: pd.DataFrame) -> pd.DataFrame:
    """For each row of `Telemetry.power`, the `total_w` of the columns that were `measured`, and their number."""
    return pd.DataFrame({"total_w": watts.sum(axis=1, min_count=1), "measured": watts.count(axis=1)})


def _records(table: pd.DataFrame) -> list[dict[str, object]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _parsed(option: str, given: str | float, measure: Measure) -> float:
    try:
        return measure.parse(given)
    except InputError as error:
        raise InputError(f"--{option}: {error}.") from None


def _seconds(option: str, given: str | float | None) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    in_days = bool(re.fullmatch(r"[\d.]+ ?d", text))
    seconds = _parsed(option, text[:-1] + "h", DURATION) * 24 if in_days else _parsed(option, text, DURATION)
    if not 1e-3 <= seconds <= 1e10:
        raise InputError(f"--{option}: {given!r} is not between a millisecond and 300 years. Write it like 5min.")
    return seconds
