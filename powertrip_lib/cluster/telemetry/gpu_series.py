"""Series of Prometheus or of an exporter, gathered into each GPU's readings.

A GPU is known by its UUID in any letter case, or else by host and index. DCGM's codes for a blank or unsupported value
are left out.
"""

from collections import defaultdict
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.cluster.telemetry.gpu_log import (
    MOST_W,
    GpuLog,
    by_time,
    check_count,
    is_another_scale,
    natural,
    one_spelling,
)
from powertrip_lib.cluster.telemetry.prometheus_api import Series
from powertrip_lib.tables.notes import note, report

UNITS = {"W": ("power", 1.0), "mW": ("power", 1e-3), "J": ("energy", 1.0), "mJ": ("energy", 1e-3)}
METRICS = {  # of two that give the same fact of a GPU, the earlier is used
    "DCGM_FI_DEV_BOARD_POWER_WATTS": UNITS["W"],
    "DCGM_FI_DEV_POWER_USAGE": UNITS["W"],
    "DCGM_FI_DEV_BOARD_POWER_RAW_WATTS": UNITS["W"],
    "DCGM_FI_DEV_POWER_USAGE_INSTANT": UNITS["W"],
    "nvidia_smi_power_draw_watts": UNITS["W"],
    "kepler_node_gpu_watts": UNITS["W"],
    "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL": UNITS["J"],
    "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL_total": UNITS["J"],
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": UNITS["mJ"],
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION_total": UNITS["mJ"],
    "kepler_node_gpu_joules_total": UNITS["J"],
    "DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS": ("limit", 1.0),
    "DCGM_FI_DEV_ENFORCED_POWER_LIMIT": ("limit", 1.0),
    "DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS": ("limit", 1.0),
    "DCGM_FI_DEV_POWER_MGMT_LIMIT": ("limit", 1.0),
    "nvidia_smi_enforced_power_limit_watts": ("limit", 1.0),
}
RENAMED = {  # by DCGM's exporter 4.9. A log across the upgrade has the old name first and then the new.
    "DCGM_FI_DEV_POWER_USAGE": "DCGM_FI_DEV_BOARD_POWER_WATTS",
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL",
}
_ENDINGS = {"_watts": "W", "_milliwatts": "mW", "_joules_total": "J", "_millijoules_total": "mJ"}
_UUID = ("UUID", "uuid", "gpu_uuid")
_INDEX = ("gpu", "index", "gpu_index", "gpu_id", "minor_number", "device")
_HOST = ("Hostname", "hostname", "exported_instance", "node", "node_name", "instance")
_PART = "mode"  # Kepler splits a GPU's energy into idle and dynamic
# DCGM's codes for blank, not found, not supported and not permitted: 32-bit, and from the floating-point ones up.
_BLANK_32, _BLANK_FROM = 0x7FFFFFF0, 2.0**47


def gather(series: list[Series], source: str, unit: str | None, gpus: int | None) -> list[GpuLog]:
    """Each GPU once, however many pods, MIG slices or scrapers report it. `gpus` is how many a sum holds."""
    if unit is not None and unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    if not series:
        raise InputError(f"{source} has no series. Check the query, and that Prometheus has samples of that time.")
    meanings = _meanings({one.labels.get("__name__", "") for one in series}, source, unit)
    useful = [one for one in _joined(series) if one.labels.get("__name__", "") in meanings]
    found: dict[str, dict[str, dict[str, list[pd.Series]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    hosts = {_label(one, _HOST) for one in useful}
    spelt = one_spelling(_name(one, len(hosts) > 1) for one in useful)
    check_count(len(set(spelt.values())), source)
    sums = not any(_label(one, (*_UUID, *_INDEX)) for one in useful)
    count = gpus if gpus and sums else 1
    blank, too_high, total = 0, 0, sum(len(one.values) for one in useful)
    drawn = [np.zeros(0)]
    for one in useful:
        fact, factor = meanings[metric := one.labels.get("__name__", "")]
        values = one.values
        coded = ~((values >= 0) & (values < _BLANK_FROM)) | ((values >= _BLANK_32) & (values < _BLANK_32 + 4))
        high = ~coded & (values * factor > MOST_W * count) & (fact != "energy")
        blank, too_high = blank + coded.sum(), too_high + high.sum()
        drawn += [values[~coded] * factor] * (fact == "power")
        times_s = np.where((abs(one.times_s) < 9e9) & ~coded & ~high, one.times_s, np.nan)
        readings = by_time(times_s, values * factor)
        metric = RENAMED[metric] if RENAMED.get(metric) in meanings else metric
        found[spelt[_name(one, len(hosts) > 1)]][metric][one.labels.get(_PART, "")].append(readings)
    if is_another_scale(np.concatenate(drawn), MOST_W * count):
        raise InputError(
            f"{source} has values over {MOST_W:,} W a GPU. If they are a sum, give --gpus; if not watts, give --unit."
        )
    if sums and gpus and len(found) > 1:
        raise InputError(f"{source} has {len(found)} sums, and --gpus counts the GPUs of one. Sum them in the query.")
    if sums and not gpus:
        note(f"{source} has no label for the GPU, so a series counts as one. If it is a sum, give --gpus.")
    if blank + too_high:
        over = f" or are over {MOST_W:,} W a GPU" * bool(too_high)
        note(f"{source}: left out {blank + too_high:,} of {total:,} samples, which stand for 'no value'{over}.")
    if partial := next((one.partial for one in series if one.partial), ""):
        note(f"{source} warns: {partial!r}. Some GPUs may be missing, and then power and energy are too low.")
    report(source, [name or "a query" for name in meanings])
    return [replace(_log(name, found[name], meanings, count), partial=partial) for name in sorted(found, key=natural)]


def _joined(series: list[Series]) -> list[Series]:
    """One series for each set of labels."""
    alike = defaultdict(list)
    for one in series:
        alike[frozenset(one.labels.items())].append(one)
    return [
        Series(
            some[0].labels, np.concatenate([one.times_s for one in some]), np.concatenate([one.values for one in some])
        )
        for some in alike.values()
    ]


def _meanings(names: set[str], source: str, unit: str | None) -> dict[str, tuple[str, float]]:
    """The fact and the factor to SI of each metric to use, the preferred first."""
    if unit and len(names) == 1:
        return dict.fromkeys(names, UNITS[unit])
    if not unit and (known := {name: meaning for name, meaning in METRICS.items() if name in names}):
        return known
    if len(names) > 1:
        raise InputError(f"{source} has {len(names)} metrics, such as {min(names)!r}. Ask for one, of power or energy.")
    (name,) = names
    if not name:
        note(f"{source} names no metric, so its values count as watts. If they are not, give --unit.")
        return {name: UNITS["W"]}
    for ending, named in _ENDINGS.items():
        if name.lower().endswith(ending):
            return {name: UNITS[named]}
    raise InputError(f"{source}: {name[:100]!r} is not a metric of power that we know. If it is one, give --unit.")


def _label(series: Series, names: tuple[str, ...]) -> str:
    return next((series.labels[name] for name in names if series.labels.get(name)), "")


def _name(series: Series, with_host: bool) -> str:
    if uuid := _label(series, _UUID):
        return uuid
    if index := _label(series, _INDEX):
        return f"{_label(series, _HOST)}/{index}" if with_host else index
    return ",".join(value for key, value in sorted(series.labels.items()) if key not in ("__name__", _PART)) or "all"


def _log(
    name: str, metrics: dict[str, dict[str, list[pd.Series]]], meanings: dict[str, tuple[str, float]], count: int
) -> GpuLog:
    facts: dict[str, list[pd.Series]] = {}
    for metric, (fact, _) in meanings.items():
        parts = [part for copies in metrics.get(metric, {}).values() if len(part := _stitched(copies))]
        facts[fact] = facts.get(fact) or parts
    power, limit = facts.get("power"), facts.get("limit")
    watts = reduce(lambda one, other: (one + other).dropna(), power) if power else pd.Series(dtype=float)
    return GpuLog(name, watts, tuple(facts.get("energy", ())), float(limit[0].iloc[-1]) if limit else np.nan, count)


def _stitched(copies: list[pd.Series]) -> pd.Series:
    """The longest copy, with the others only where it has nothing: a copy that lags would look like a reset."""
    whole, *others = sorted(copies, key=len, reverse=True)
    near_s = 0.75 * float(np.median(np.diff(whole.index))) if len(whole) > 1 else 0
    for other in filter(len, others):
        nearest = whole.index[whole.index.get_indexer(other.index, method="nearest")]
        whole = pd.concat([whole, other[abs(other.index - nearest) > near_s]]).sort_index()
    return whole
