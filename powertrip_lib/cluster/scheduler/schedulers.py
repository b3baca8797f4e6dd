"""The schedulers. Each says how a job starts, and what a step to a faster mode is worth; `allocation` does the rest.

None knows how long a job will run. Each has one dial, `thrift`, from 0 (speed alone) to 1 (energy alone).

Under `las`, as in Tiresias, a job drops to a lower queue after 1, 10, 100 and 1,000 GPU-hours. If not even one GPU for
each job fits, `powerflow` and `elastic` let jobs in as `las` does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import ClassVar

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.cluster.scheduler.job_modes import Mode, Modes

BEST_CAP = "+cap"


@dataclass(frozen=True)
class Fifo:
    """First come, first served, on the GPUs that the job asked for. A later job may fill a gap.

    All GPUs run at one frequency, which `thrift` lowers from the highest to the lowest. With `capped`, each job
    instead has its own best cap, as in Zeus (You et al., NSDI 2023): the least time^(1 − thrift) · energy^thrift.
    A cap acts by lowering the frequency, so it is modelled on the same curve.
    """

    thrift: float = 0.0
    capped: bool = False
    by_service: ClassVar[bool] = False
    """Whether the jobs that have had the least GPU time go first, and may preempt others."""
    elastic: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """As on the command line."""
        return type(self).__name__.lower() + BEST_CAP * self.capped

    def start(self, modes: Modes, gpus: int) -> Mode:
        """The mode in which a job that asked for `gpus` is let in."""
        choices = modes.of_size(gpus)
        if self.capped:
            return min(choices, key=lambda mode: mode.step_s ** (1 - self.thrift) * mode.step_j**self.thrift)
        return choices[round((1 - self.thrift) * (len(choices) - 1))]

    def steps(self, mode: Mode) -> Iterator[tuple[float, Mode]]:
        """The modes that a job may step up to, each with its gain."""
        return iter(())


class Las(Fifo):
    """Least attained service, in Tiresias's discrete queues (Gu et al., NSDI 2019)."""

    by_service = True


class Elastic(Las):
    """Blind to energy: every job starts on one GPU, and the job that saves the most time for each GPU added doubles."""

    elastic = True

    def start(self, modes: Modes, gpus: int) -> Mode:
        """One GPU, whatever the job asked for."""
        return super().start(modes, 1)

    def steps(self, mode: Mode) -> Iterator[tuple[float, Mode]]:
        """Twice the GPUs, if that is faster."""
        if 2 * mode.gpus <= mode.among.most_gpus:
            doubled = super().start(mode.among, 2 * mode.gpus)
            if doubled.step_s < mode.step_s:
                yield (1 - doubled.step_s / mode.step_s) / mode.gpus, doubled


class PowerFlow(Las):
    """After PowerFlow (Gu et al., 2023, arXiv:2304.06381); ours is built from a description, not from its code.

    Every job starts on one GPU at its most efficient frequency. A step doubles its GPUs or raises its frequency, and

        gain = (time saved / time) / (energy added / energy).

    With `thrift`, which is our addition, a step whose gain is under thrift / (1 − thrift) is refused.
    """

    elastic = True

    def start(self, modes: Modes, gpus: int) -> Mode:
        """One GPU at the frequency with the least energy, its share of the host included."""
        return min(modes.of_size(1), key=lambda mode: mode.step_j)

    def steps(self, mode: Mode) -> Iterator[tuple[float, Mode]]:
        """The next frequency, and twice the GPUs."""
        modes = mode.among
        further = list(modes.of_size(mode.gpus)[mode.level + 1 :][:1])
        if 2 * mode.gpus <= modes.most_gpus:
            further.append(modes.of_size(2 * mode.gpus)[mode.level])
        for step in further:
            saved, added = 1 - step.step_s / mode.step_s, step.step_j / mode.step_j - 1
            if saved > 0 and (1 - self.thrift) * saved >= self.thrift * added:
                yield saved / added if added > 0 else inf, step


Scheduler = Fifo
_BASELINES = {"fifo": Fifo, "las": Las, "elastic": Elastic}
NAMES = ("powerflow", *(name + cap for name in _BASELINES for cap in ("", BEST_CAP)))


def scheduler_named(name: str, thrift: float | None = None) -> Scheduler:
    """One of `NAMES`. Unless told, a best cap is the one with the least energy, and all else goes for speed."""
    if name not in NAMES:
        raise unknown("scheduler", name, NAMES)
    capped = name.endswith(BEST_CAP)
    thrift = float(capped) if thrift is None else thrift
    if not 0 <= thrift <= 1:
        raise InputError(f"thrift: {thrift} is out of range; give a number from 0 (speed) to 1 (energy).")
    return _BASELINES.get(name.removesuffix(BEST_CAP), PowerFlow)(thrift, capped)
