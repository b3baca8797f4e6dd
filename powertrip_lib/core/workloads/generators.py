"""The random generators that users' code draws from: finding them, seeding them, and putting them back."""

import pickle
import random
import sys
import threading
import types
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

LOCK = threading.RLock()
"""The global generators serve every thread, so only one thread at a time may seed and use them."""

PYTHONS_AND_NUMPYS = (random, np.random)
_KINDS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
_LOOKED_AT = 200  # items of one list or dict, which may be the samples themselves


def generators_in(*roots: object) -> list[Any]:
    """The generators that objects hold, or that their code names.

    >>> rng = np.random.default_rng()
    >>> generators_in({"noise": rng.normal}) == [rng]
    True
    """
    seen, waiting = dict[int, object](), list(roots)
    while waiting:
        thing = waiting.pop()
        if id(thing) not in seen:
            seen[id(thing)] = thing
            waiting += _parts(thing)
    return [thing for thing in seen.values() if isinstance(thing, _KINDS) and type(thing) is not random.SystemRandom]


@contextmanager
def preserved(generators: Sequence[Any]) -> Iterator[None]:
    """After the block the generators are as they were."""
    with LOCK:
        before = [_state(generator) for generator in generators]
        try:
            yield
        finally:
            for generator, state in zip(generators, before, strict=True):
                _set_state(generator, state)


@contextmanager
def seeded(generators: Sequence[Any], seeds: np.random.Generator) -> Iterator[None]:
    """The same, and within it each starts from a seed of its own."""
    with preserved(generators):
        for generator in generators:
            _seed(generator, int(seeds.integers(2**32)))
        yield


def positions(generators: Sequence[Any]) -> bytes:
    """A value that changes when any of the generators is drawn from."""
    states = map(_state, generators)
    return pickle.dumps([state.numpy() if isinstance(state, torch.Tensor) else state for state in states])


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        _set_state(generator, type(generator.bit_generator)(seed).state)
    elif isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)


def _parts(thing: Any) -> Iterable[object]:
    match thing:
        case types.ModuleType() | np.ndarray() | torch.Tensor() | str() | int() | float() | None:
            return []
        case list() | tuple() if not hasattr(thing, "__dict__"):
            return thing[:_LOOKED_AT]
        case dict():
            return islice(dict.values(thing), _LOOKED_AT)
        case types.FunctionType():
            return _named_by(thing)
        case types.MethodType() | types.BuiltinMethodType():
            return [thing.__self__, getattr(thing, "__func__", None)]
        case partial():
            return [thing.func, thing.args, thing.keywords]
        case type():
            return [] if _is_library(thing.__module__) else [*thing.__bases__, *vars(thing).values()]
    return [type(thing), *getattr(thing, "__dict__", {}).values()]


def _named_by(function: types.FunctionType) -> list[object]:
    named: list[object] = [function.__defaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            named.append(cell.cell_contents)
    if not _is_library(function.__module__):
        named += [function.__globals__.get(name) for name in function.__code__.co_names]
    return named


def _is_library(module: object) -> bool:
    name = str(module)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in sys.stdlib_module_names or "site-packages" in file
