"""The options of a plan that are not about its job: the sites, the dates, and what is to be least."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import Count, Positive, Settings, Share
from powertrip_lib.base.units import DURATION
from powertrip_lib.cluster.gpus.site_curve import HostPower
from powertrip_lib.core.world.costs import Aim

_LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def _moment(given: Any) -> datetime | float:
    """A date, in UTC unless it says otherwise; or a length of time in seconds.

    >>> _moment("2023-05-01 06:00+02:00").isoformat(), _moment("30d")
    ('2023-05-01T04:00:00+00:00', 2592000.0)
    """
    text = str(given).strip()
    if not isinstance(given, date) and "-" not in text[1:5]:
        if text.replace(".", "", 1).isdecimal() and isinstance(given, str):
            raise InputError(f"{given!r} has no unit; write a length like 30d, or a date like 2023-05-01")
        return DURATION.parse(given)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{given!r} is not a date; write it like 2023-05-01 or '2023-05-01 06:00'") from None
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not 1970 <= moment.year < _LATEST.year:
        raise InputError(f"{given!r} is not between 1970 and {_LATEST.year}")
    return moment


Moment = Annotated[Any, BeforeValidator(_moment)]
Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class Setting(Settings):
    """`docs/planning.md` and `docs/calendar.md` explain every key."""

    use: Name | tuple[str, ...] | None = None
    within: Share = 0.05
    aggregator: Name | None = None
    network: Path | None = None
    power_trace: Path | None = None
    gpus_per_site: Annotated[Count, Field(le=10**7)] | None = None
    gpu: str | None = None
    gpu_tflops: Annotated[Positive, Field(ge=1, le=1e6)] | None = None
    gpu_curve: str | Path | None = None
    host_power_w: HostPower | None = None
    pilots: Path | None = None

    start: Moment | None = None
    finish_by: Moment | None = None
    minimise: Aim = "time"
    policy: Annotated[
        tuple[Any, ...], BeforeValidator(lambda one: one if isinstance(one, list | tuple) else [one])
    ] = ()
    forecast_error: Share = 0.1

    @property
    def everyone(self) -> bool:
        """Whether `use` asks for every site."""
        return isinstance(self.use, str) and self.use.strip().lower() == "all"

    def began(self, traces_s: int | None) -> tuple[datetime | None, float]:
        """The job's start if it has a date, and how far that is into traces that begin at `traces_s`."""
        if isinstance(self.start, datetime):
            return self.start, self.start.timestamp() - traces_s if traces_s else self.start.timestamp() % 86_400
        later_s = self.start or 0.0
        return datetime.fromtimestamp(traces_s + later_s, UTC) if traces_s else None, later_s

    def deadline_s(self, start: datetime | None) -> float | None:
        """`finish_by`, counted from the start."""
        seconds = self.finish_by
        if isinstance(seconds, datetime):
            if not start:
                raise InputError(
                    "finish_by is a date, but the job has none to start on. Add --start, or write it like 30d."
                )
            seconds = (seconds - start).total_seconds()
        if seconds is not None and seconds <= 0:
            raise InputError(
                f"finish_by must be after the job's start{f', {start:%Y-%m-%d %H:%M} UTC' if start else ''}."
            )
        return seconds
