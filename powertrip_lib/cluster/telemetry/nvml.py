"""The energy that an NVIDIA GPU uses inside a block of code, through NVML.

It reads the GPU's energy counter, or integrates its power every 50 ms if it has none.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

SAMPLE_S = 0.05


@dataclass
class Energy:
    """What the whole GPU used, other processes included. None until the block ends, and where nothing measures it."""

    joules: float | None = None


@contextmanager
def gpu_energy(uuid: object) -> Iterator[Energy]:
    """Measure the GPU with this UUID, such as `torch.cuda.get_device_properties(device).uuid`; None measures nothing.

    NVML numbers GPUs in its own order and ignores CUDA_VISIBLE_DEVICES, so only a UUID names the right one. This reads
    the energy counter (Volta and later), or else integrates power. Let the GPU finish its work before the block ends.

    >>> with gpu_energy(None) as energy:
    ...     pass
    >>> energy
    Energy(joules=None)
    """
    energy = Energy()
    with ExitStack() as stack:
        finish = None
        if uuid is not None:
            with suppress(Exception):  # no package, no driver, no such GPU: none of them may stop a run
                finish = _start(str(uuid), stack)
        try:
            yield energy
        finally:
            if finish:
                with suppress(Exception):
                    energy.joules = finish()


def _start(uuid: str, stack: ExitStack) -> Callable[[], float | None]:
    """Begin to measure, and return the function that ends it."""
    import pynvml  # optional: the package nvidia-ml-py

    def shut_down() -> None:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    pynvml.nvmlInit()
    stack.callback(shut_down)
    gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid if uuid.startswith(("GPU-", "MIG-")) else f"GPU-{uuid}")
    try:
        first_mj = pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu)
    except pynvml.NVMLError:
        return _integrate(lambda: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000)

    def finish() -> float | None:
        used_mj = pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) - first_mj
        return used_mj / 1000 if used_mj >= 0 else None  # the counter restarts with the driver

    return finish


def _integrate(watts: Callable[[], float]) -> Callable[[], float]:
    """Sample power in a thread, keeping a running total so that memory does not grow."""
    last, joules, done = (time.monotonic(), watts()), 0.0, threading.Event()

    def sample() -> None:
        nonlocal last, joules
        now = time.monotonic(), watts()
        joules += (now[0] - last[0]) * (now[1] + last[1]) / 2
        last = now

    def keep_sampling() -> None:
        while not done.wait(SAMPLE_S):
            with suppress(Exception):  # the next reading bridges a failed one
                sample()

    def finish() -> float:
        done.set()
        thread.join()
        sample()
        return joules

    thread = threading.Thread(target=keep_sampling, name="gpu-energy", daemon=True)
    thread.start()
    return finish
