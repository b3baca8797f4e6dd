"""What is to be trained: the paper's update size and compute time, or a real model."""

import math
import re
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.settings import (
    BitsPerSecond,
    Bytes,
    Count,
    NonNegative,
    Positive,
    Seconds,
    SecondsOrZero,
    Settings,
    Share,
)
from powertrip_lib.base.units import amount
from powertrip_lib.core.protocols.overlap import Overlap
from powertrip_lib.core.protocols.protocol import Protocol
from powertrip_lib.core.protocols.synchronous import SYNCHRONOUS
from powertrip_lib.core.scenario import Compression
from powertrip_lib.core.world.update_size import compressed_bytes, kept_count
from powertrip_lib.planner import token_costs
from powertrip_lib.planner.failures import CHECKPOINT_S, GPU_MTBF_S, JOIN_S, NO_FAILURES, RESTART_S, Failures

STATE_BYTES = 16  # a parameter: 16-bit weight and gradient, 32-bit copy, and Adam's two moments
FLOPS = 6  # a parameter and a token, forward and backward
FROZEN_BYTES, FROZEN_FLOPS = 2, 4  # of a LoRA job's base, which has no gradients of its own
UPDATE_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1, "int4": 0.5}
PRESETS = {
    "1b": {"parameters": 1e9},
    "7b": {"parameters": 7e9},
    "70b": {"parameters": 70e9},
    "405b": {"parameters": 405e9},
    # Rank 16 on every linear layer of Llama 2's shapes.
    "7b-lora": {"parameters": 7e9, "lora_parameters": 40e6},
    "70b-lora": {"parameters": 70e9, "lora_parameters": 207e6},
}
_SIZES, _TOKENS, _ROUND_TOKENS = (1e9, 7e9, 70e9, 405e9), (1e11, 1e12, 2e12, 15e12), (2.5e8, 1e9, 2e9, 8e9)
"""The usual tokens of a job and of a round at some sizes. Others lie on the line between two, in logarithms."""
_LORA_TOKENS, _LORA_ROUND_TOKENS = 1e9, 1e7
USUAL_STEPS = 500
FEW_ROUNDS = 20
"""The planner never chooses a round so long that the job has fewer, and warns if the user does."""
BUDGETS = {"max_kwh": "energy_kwh", "max_usd": "cost_usd", "max_carbon_kg": "carbon_kg"}
_OVERLAP = Overlap()
_SUFFIXES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
_REAL_ONLY: tuple[str, ...] = ("lora_parameters", "precision", "tokens_per_round", "token_budget", "utilisation")
_REAL_ONLY += ("local_steps", "batch_tokens", "min_tokens_per_gpu", "tokens")
_REAL_ONLY += ("gpu_mtbf", "restart_time", "checkpoint_every", "checkpoint_time")


def _amount(given: object) -> float:
    """A number, with or without k, M, B or T.

    >>> _amount("1.5B"), _amount(2e3)
    (1500000000.0, 2000.0)
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?) ?([kmbgt]?)", str(given).strip().lower())
    if not match:
        raise InputError(f"{given!r} is not an amount; write it like 500k, 7B or 2e12")
    return float(match[1]) * _SUFFIXES[match[2]]


def _or_none(given: object) -> object:
    return None if str(given).strip().lower() in ("none", "never") else given


Amount = Annotated[float, Field(gt=0, le=1e18), BeforeValidator(_amount)]


@cache
def usual_tokens(parameters: float) -> tuple[float, float]:
    """The tokens of a job and of a round. Beyond the known sizes, a parameter gets as many as at the nearest.

    >>> [round(usual_tokens(size)[0] / 1e12, 1) for size in (70e9, 400e9, 405e9)]
    [2.0, 14.8, 15.0]
    """
    each, a_round = (
        np.exp(np.interp(np.log(parameters), np.log(_SIZES), np.log(known)))
        for known in (np.divide(_TOKENS, _SIZES), _ROUND_TOKENS)
    )
    return float(f"{each * parameters:.12g}"), float(f"{a_round:.12g}")


def _if_real(real: object, paper: object) -> Any:
    return Field(default_factory=lambda above: real if above["parameters"] else paper)


class Job(Settings):
    """A job and its budgets. With `parameters` it is a real one. `docs/planning.md` explains every key.

    >>> job = Job(preset="70b")
    >>> job.update_bytes, job.work, job.length
    (140000000000.0, 'pooled', 2000000000000.0)
    """

    key_kind: ClassVar[str] = "option"

    parameters: Annotated[Amount, Field(ge=1e3)] | None = None
    lora_parameters: Amount | None = None
    precision: Literal["fp32", "bf16", "fp16", "fp8", "int8", "int4"] = "bf16"
    local_steps: Count | None = None
    batch_tokens: Annotated[Amount, Field(ge=1)] | None = None
    tokens_per_round: Annotated[Amount, Field(ge=1)] | None = None
    min_tokens_per_gpu: Annotated[Amount, Field(ge=1)] = 512
    token_budget: Amount | None = None
    tokens: Amount | None = None
    utilisation: Annotated[Share, Field(ge=0.001)] = 0.4

    update_size: Annotated[Bytes, Field(le=1e18)] | None = None
    compression: Compression = "none"
    top_k_share: Annotated[Share, Field(gt=0)] = 0.01
    compute_time: Annotated[Seconds, Field(ge=1e-9, le=1e12)] | None = None
    work: Literal["per_site", "pooled"] = _if_real("pooled", "per_site")
    critical_sites: Annotated[NonNegative, Field(le=1e12)] | None = None
    rounds: Annotated[Positive, Field(le=1e12)] | None = None
    broadcast: bool | None = None  # this and the next three follow the sites: see `Traffic.between`
    link_efficiency: Annotated[Share, Field(ge=0.001)] | None = None
    merge_rate: Annotated[Amount, Field(ge=1)] | None = None
    aggregator_bandwidth: Annotated[BitsPerSecond, Field(ge=1)] | None = None
    sync: Literal["star", "ring"] = "star"
    protocol: Literal["synchronous", "overlap", "deadline"] = "synchronous"
    overlap: bool = Field(default_factory=lambda above: above["protocol"] == "overlap")

    gpu_mtbf: Annotated[Seconds | None, BeforeValidator(_or_none)] = GPU_MTBF_S
    restart_time: SecondsOrZero = RESTART_S
    checkpoint_every: Seconds | None = None
    checkpoint_time: SecondsOrZero = CHECKPOINT_S
    join_time: SecondsOrZero = _if_real(JOIN_S, 0.0)

    max_kwh: Amount | None = None
    max_usd: Amount | None = None
    max_carbon_kg: Amount | None = None

    def __init__(self, /, preset: str | None = None, **values: Any) -> None:
        if preset is not None and str(preset).lower() not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        super().__init__(**PRESETS.get(str(preset).lower(), {}) | values)

    @property
    def update_bytes(self) -> float:
        """The size of one update. An `update_size` that is to be compressed counts as 32-bit numbers."""
        count = (self.lora_parameters or self.parameters or 0) if self.update_size is None else self.update_size / 4
        if self.compression != "none":
            return float(compressed_bytes(round(count), self.compression, self.top_k_share))
        return count * UPDATE_BYTES[self.precision] if self.update_size is None else self.update_size

    @property
    def update_values(self) -> float:
        """The numbers in a real job's update. An `update_size` is taken to hold at most one in each byte."""
        count = min(self.lora_parameters or self.parameters or 0, self.update_size or math.inf)
        return kept_count(round(count), self.top_k_share) if count and self.compression == "top_k" else count

    @property
    def clock(self) -> Protocol:
        """What times a round. A deadline is set so that only a site that has failed misses it."""
        return _OVERLAP if self.overlap else SYNCHRONOUS

    @property
    def failures(self) -> Failures:
        """Those of a real job. The paper's has none."""
        if not self.parameters:
            return NO_FAILURES
        return Failures(self.gpu_mtbf, self.restart_time, self.checkpoint_time, self.checkpoint_every)

    @property
    def fixed_length(self) -> bool:
        """Whether the job's rounds or tokens are given exactly, so that none are added for what its choices cost."""
        return bool(self.rounds or self.tokens)

    @property
    def sending_loss(self) -> float:
        """The share of loss that several replicas pay for late and for shrunken updates."""
        late = token_costs.overlap_loss(self.parameters or 0) if self.overlap else 0
        kept = self.top_k_share if self.compression == "top_k" else 1
        return late + token_costs.compression_loss(8 * UPDATE_BYTES[self.precision], kept)

    def token_factor(self, batch: Any, replicas: Any, steps: Any) -> Any:
        """How many times its `length` a real job needs at this pace, to end at the same loss."""
        loss = token_costs.extra_loss(self.parameters or 0, replicas, steps) + self.sending_loss * (replicas > 1)
        return token_costs.batch_factor(batch, self.length) * token_costs.loss_factor(loss)

    @property
    def paced(self) -> bool:
        """Whether a round's length depends on the set, through the batch and the local steps that suit it."""
        return bool(self.parameters) and self.work == "pooled"

    @property
    def round_tokens(self) -> float | None:
        """The tokens between two synchronisations, unless they are the planner's to choose."""
        if self.tokens_per_round or not self.parameters:
            return self.tokens_per_round
        if self.local_steps and self.batch_tokens:
            return self.local_steps * self.batch_tokens
        if self.paced and not self.rounds:
            return None
        usual = self._usual[1] if self.rounds else min(self._usual[1], self.length / FEW_ROUNDS)
        return (self.local_steps or USUAL_STEPS) * (self.batch_tokens or usual / USUAL_STEPS)

    @property
    def steps(self) -> float | None:
        """The local steps, unless they are the planner's to choose."""
        if self.local_steps or not (tokens := self.round_tokens):
            return self.local_steps
        if self.batch_tokens:
            return max(round(tokens / self.batch_tokens), 1)
        return None if self.paced else USUAL_STEPS

    @property
    def batch(self) -> float | None:
        """The tokens of a step, unless they are the planner's to choose."""
        return self.batch_tokens or (self.round_tokens / self.steps if self.round_tokens and self.steps else None)

    @property
    def _usual(self) -> tuple[float, float]:
        if self.lora_parameters or not self.parameters:
            return _LORA_TOKENS, _LORA_ROUND_TOKENS
        return usual_tokens(self.parameters)

    @property
    def state_bytes(self) -> float:
        """The memory that a real job needs at each site, without activations."""
        frozen, trained = (self.parameters, self.lora_parameters) if self.lora_parameters else (0, self.parameters)
        return FROZEN_BYTES * (frozen or 0) + STATE_BYTES * (trained or 0)

    @property
    def flops(self) -> int:
        """Operations for a parameter and a token."""
        return FROZEN_FLOPS if self.lora_parameters else FLOPS

    @property
    def length(self) -> float:
        """The tokens that a real job would need on one site at a small batch."""
        if self.rounds and self.parameters:
            return self.rounds * (self.round_tokens or 0)
        return self.tokens or self.token_budget or self._usual[0]

    @property
    def base_rounds(self) -> float:
        """The rounds of a job that is not `paced`; with `per_site` work, those that very many sites would need."""
        if self.rounds or not self.parameters:
            return self.rounds or 1
        return self.length / (self.round_tokens or 1) / self.rounds_factor(1)

    @property
    def budgets(self) -> dict[str, float]:
        """The most that the job may cost, by measure."""
        return {measure: most for key, measure in BUDGETS.items() if (most := getattr(self, key))}

    def rounds_factor(self, k: Any) -> Any:
        """How many times `base_rounds` k sites need. Pooled sites share one batch, so their number is no matter."""
        return 1 + ((self.critical_sites or 0) if self.work == "per_site" else 0) / k

    def work_s(self, tflops: float, tokens: float | None = None) -> float:
        """A round's work, or that of some tokens, on a site with this peak speed in all."""
        if self.parameters:
            tokens = tokens or self.round_tokens or math.nan
            return self.flops * self.parameters * tokens / (tflops * 1e12 * self.utilisation)
        return self.compute_time or 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "top_k_share" in self.model_fields_set and self.compression != "top_k":
            raise InputError("top_k_share has no effect unless compression is top_k; leave it out")
        if "precision" in self.model_fields_set and self.compression != "none":
            raise InputError("precision has no effect beside compression; leave one out")
        if self.protocol == "deadline" and (self.sync == "ring" or not self.paced):
            raise InputError("protocol: a deadline needs a star, as a ring needs every site, and a real, pooled job")
        if self.parameters:
            if self.compute_time:
                raise InputError("compute_time follows from the parameters and tokens of a real job; leave it out")
            if self.update_size is not None and "precision" in self.model_fields_set:
                raise InputError("precision has no effect beside update_size; leave one out")
            if self.tokens and (self.token_budget or self.rounds):
                raise InputError("tokens gives the job's exact length; leave out token_budget and rounds")
            self.check_round()
        else:
            if self.update_size is None or not self.compute_time:
                raise InputError("Describe the job: --update-size 1.5GB with --compute-time 8s, or --preset 7b")
            for key in self.model_fields_set.intersection(_REAL_ONLY):
                raise InputError(f"{key} has no effect without parameters or a preset; leave it out")
        if self.work == "per_site" and self.critical_sites is None:
            raise InputError("per_site work needs --critical-sites, or --pilots to fit it from; or use --work pooled")
        return self

    def check_round(self, least_batch: float = 1) -> None:
        """Refuse a round that contradicts itself, or that is as long as the job even at the least batch."""
        given, steps, batch = self.tokens_per_round, self.steps or 1, self.batch or least_batch
        if given and self.steps and abs(steps * batch / given - 1) > 0.05:
            product = f"{steps:,} local_steps of {amount(batch)} batch_tokens"
            raise InputError(f"tokens_per_round, {amount(given)}, is not {product}; leave it out")
        if not self.rounds and (tokens := self.round_tokens or steps * batch) >= self.length:
            raise InputError(
                f"A round of {amount(tokens)} tokens covers the whole job of {amount(self.length)}, so the sites would "
                f"synchronise once and train separate models. Keep a round under {amount(self.length / FEW_ROUNDS)} "
                "tokens (tokens_per_round, or local_steps times batch_tokens), or raise token_budget"
            )
