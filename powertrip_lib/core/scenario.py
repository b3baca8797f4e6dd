"""What one experiment is: the sites, the clock, the data and the target."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.parameter_files import STUDY_KEYS, read_profile
from powertrip_lib.base.settings import (
    BitsPerSecond,
    Bytes,
    BytesOrAuto,
    Count,
    NonNegative,
    Positive,
    Seconds,
    Settings,
    Share,
    Whole,
)
from powertrip_lib.base.user_code import load_named, names_a_file
from powertrip_lib.core.workloads.corpus import Corpus
from powertrip_lib.core.workloads.own_workload import Workload
from powertrip_lib.core.workloads.pretrained_files import Adapter
from powertrip_lib.core.workloads.workload_catalogue import WORKLOADS, Spec

Compression = Literal["none", "fp16", "int8", "top_k"]
GPT_CONTEXTS = {"small": 32, "reference": 256}
GENERATED_TEXT_TARGET = 1.95  # it is easier than English
MAX_SITES = 100_000
MAX_ROUND_SAMPLES = 100_000_000  # steps times batch
TRACE_SOURCES = ("generated", "google", "google_measured")
POWER_SOURCES = ("uniform", "shifting", "table", "wind_and_solar", *TRACE_SOURCES)


def _power(given: Any) -> object:
    try:
        share = float(given)
    except (TypeError, ValueError, OverflowError):
        if given in POWER_SOURCES:
            return given
        raise unknown("power source", given, POWER_SOURCES) from None
    if not 0 <= share <= 1:
        raise InputError(f"{given!r} should be a share from 0 to 1, or one of {', '.join(POWER_SOURCES)}")
    return share


def _start_hour(given: Any) -> object:
    if isinstance(given, str) and given != "spread" and not given.replace(".", "", 1).isdecimal():
        raise InputError(f"{given!r} should be hours since the trace began, such as 17.5, or 'spread'")
    return given


def _workload(given: object) -> object:
    if given not in tuple(WORKLOADS):
        raise unknown("workload", given, WORKLOADS)
    return given


def _any_workload(given: Any) -> object:
    found = load_named(given) if names_a_file(given) else given
    if names_a_file(given) and not isinstance(found, Workload):
        raise InputError(f"{given} should be a powertrip_lib.Workload")
    return found if isinstance(found, Workload) else _workload(found)


def _function(given: Any) -> object:
    found = load_named(given) if names_a_file(given) else given
    if found is not None and not callable(found):
        raise InputError(f"{given!r} should be a function, or name one like my_file.py:my_function")
    return found


def plain_value(value: Any) -> Any:
    """A key's value for a table or a file. Users' own code is given by its name only."""
    return value if isinstance(value, str | int | float | None) else getattr(value, "__name__", str(value))


def _spec(workload: str | Workload) -> Spec:
    return workload.spec if isinstance(workload, Workload) else WORKLOADS[workload]


_BY_NAME = PlainSerializer(plain_value, when_used="json")
WorkloadName = Annotated[str, BeforeValidator(_workload)]
AnyWorkload = Annotated[Any, BeforeValidator(_any_workload), _BY_NAME]
OwnFunction = Annotated[Any, BeforeValidator(_function), _BY_NAME]
Rounds = Annotated[Count, Field(le=1_000_000)]
Steps = Annotated[Count, Field(le=100_000)]
Batch = Annotated[Count, Field(le=1_000_000)]
Samples = Annotated[Count, Field(le=100_000_000)]
PowerSource = Annotated[str | float, BeforeValidator(_power)]


def _follows(rule: Callable[[dict[str, Any]], object]) -> Any:
    """A default that follows the fields above it."""
    return Field(default_factory=rule, validate_default=True)


def _of_workload(key: str) -> Any:
    return _follows(lambda above: getattr(_spec(above["workload"]), key))


def _outer_momentum(above: dict[str, Any]) -> float:
    """DiLoCo's. Where sites go at their own pace it stalls our models even when delayed, so there it is less."""
    if above["algorithm"] != "diloco":
        return 0.0
    return 0.9 if above["protocol"].partition(":")[0] in ("synchronous", "deadline", "overlap") else 0.5


def _outer_rate(above: dict[str, Any]) -> float:
    """DiLoCo's, or where its momentum meets overlap, Streaming DiLoCo's (arXiv 2501.18512)."""
    if above["algorithm"] != "diloco":
        return 1.0
    return 0.4 if above["outer_momentum"] and above["protocol"].partition(":")[0] == "overlap" else 0.7


def _target_loss(above: dict[str, Any]) -> float | None:
    """The workload's own, unless an accuracy is asked for."""
    spec = _spec(above["workload"])
    if above["target_accuracy"] != spec.target_accuracy:
        return None
    is_generated = spec.network == "gpt" and not above["text"] and above["builtin_text"] == "generated"
    return GENERATED_TEXT_TARGET if is_generated else spec.target_loss


def _fits_steps(above: dict[str, Any]) -> bool:
    """Asynchronous DiLoCo has it as published, where a site's steps are its own to choose."""
    is_free = above["work"] == "per_site" and above["round_time"] == "slowest_site" and not above["local_epochs"]
    return is_free and above["stale_updates"] != "plain" and above["protocol"].partition(":")[0] == "buffered"


class Scenario(Settings):
    """One experiment, without its policy and seed. `docs/parameters.md` explains every key.

    Quantities are given with units and held in SI. Defaults that depend on another key follow it:

    >>> Scenario(update_size="2 GB").update_size
    2000000000.0
    >>> Scenario().replace(workload="femnist").target_accuracy
    0.45
    """

    workload: AnyWorkload = "digits"
    model: Literal["small", "reference"] = "small"
    text: Path | None = None
    builtin_text: Literal["generated", "shakespeare", "shakespeare_gutenberg"] = "generated"
    split: Literal["iid", "dirichlet", "writer", "role", "speaker", "passage", "source", "shared"] = _of_workload(
        "split"
    )
    dirichlet_alpha: Annotated[Positive, Field(le=10**12)] = _of_workload("dirichlet_alpha")
    samples_per_site: Samples | None = _of_workload("samples_per_site")
    held_out_samples: Samples = _of_workload("held_out_samples")
    algorithm: Literal["fedavg", "diloco"] = "fedavg"
    protocol: Annotated[str, Field(min_length=1)] = "synchronous"
    optimiser: Literal["sgd", "adamw"] = _follows(
        lambda above: "adamw" if above["algorithm"] == "diloco" else _spec(above["workload"]).optimiser
    )
    learning_rate: Positive = _follows(lambda above: _spec(above["workload"]).rate(above["model"], above["optimiser"]))
    outer_momentum: Annotated[Share, Field(lt=1)] = _follows(_outer_momentum)
    outer_rate: Positive = _follows(_outer_rate)
    stale_updates: Literal["corrected", "eager", "plain"] = _follows(
        lambda above: "corrected" if above["outer_momentum"] else "plain"
    )
    keep_optimiser_state: bool = _follows(lambda above: (above["algorithm"], above["optimiser"]) == ("diloco", "adamw"))
    warmup_steps: Annotated[Whole, Field(le=10**9)] = 0
    decay_steps: Annotated[Count, Field(le=10**9)] | None = None
    weight_decay: Annotated[NonNegative, Field(le=100)] | None = None
    clip_norm: Annotated[Positive, Field(le=10**12)] | None = None
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    accumulation: Steps = 1
    target_accuracy: Annotated[Positive, Field(le=1)] = _of_workload("target_accuracy")
    target_loss: Positive | None = _follows(_target_loss)
    max_rounds: Rounds = _of_workload("max_rounds")
    hold_rounds: Rounds = 1
    stop_at_target: bool = True
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    stacking: Literal["auto", "on", "off"] = "auto"

    base_model: Annotated[str, Field(min_length=1)] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    context_tokens: Annotated[Count, Field(le=131_072)] = _follows(
        lambda above: GPT_CONTEXTS[above["model"]] if above["workload"] == "gpt" else 64
    )
    lora_rank: Annotated[Count, Field(le=1024)] = 8
    qlora: bool = False

    local_loss: OwnFunction = None
    aggregation: OwnFunction = None

    work: Literal["per_site", "pooled"] = "per_site"
    local_steps: Steps = _follows(
        lambda above: _spec(above["workload"]).local_steps or (50 if above["algorithm"] == "diloco" else 5)
    )
    local_epochs: Annotated[Positive, Field(le=1000)] | None = None
    batch_size: Batch = _of_workload("batch_size")
    global_batch: Batch = 400
    compute_time: Seconds = _follows(lambda above: 160.0 if above["work"] == "pooled" else 8.0)
    round_time: Literal["slowest_site", "mean_power"] = "slowest_site"
    fit_steps: bool = _follows(_fits_steps)

    sites_file: Path | None = None
    aggregator: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    network: Path | None = None
    power_trace: Path | None = None
    site_count: Annotated[Count, Field(le=MAX_SITES)] = 100
    near_share: Share = 0.22
    distance_skew: Annotated[Positive, Field(le=100)] = 1.0
    bandwidth: BitsPerSecond = 10e9
    bandwidth_fall: Annotated[NonNegative, Field(le=10)] = 1.0
    colocated: bool = False
    power: PowerSource = _follows(lambda above: "table" if above["sites_file"] else "uniform")
    shift_time: Seconds = 60.0
    start_hour: Annotated[
        Annotated[NonNegative, Field(le=1e6)] | Literal["spread"] | None, BeforeValidator(_start_hour)
    ] = None
    forecast_error: Annotated[Share, Field(gt=0)] = 0.1
    gpus_per_site: Annotated[Count, Field(le=10**7)] | None = None
    gpu_curve: str | None = None
    host_power_w: Annotated[NonNegative, Field(le=10_000)] | None = None

    update_size: BytesOrAuto = 1.5e9
    compression: Compression = "none"
    top_k_share: Annotated[Share, Field(gt=0)] = 0.01
    error_feedback: bool = True
    signal_speed_m_per_s: Annotated[Positive, Field(ge=1)] = 2e8
    sync: Literal["star", "ring"] = "star"
    broadcast: bool | None = None  # this and the next three follow the sites: see `Traffic.between`
    aggregator_bandwidth: BitsPerSecond | None = None
    link_efficiency: Annotated[Share, Field(ge=0.001)] | None = None
    merge_rate: Annotated[Positive, Field(ge=1, le=1e18)] | None = None

    score: Literal["difference", "ratio"] = "difference"
    alpha: NonNegative | None = None
    beta: NonNegative | None = None
    balance_size: Annotated[Bytes, Field(gt=0)] = 1.5e9

    @classmethod
    def from_profile(cls, profile: str = "quick", **changes: Any) -> "Scenario":
        """The scenario of `params/<profile>.yaml`, with changes."""
        own = {key: value for key, value in read_profile(profile or "quick").items() if key not in STUDY_KEYS}
        return cls(**own).replace(**changes)

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. Defaults follow them, and given keys that they make idle are dropped."""
        before = self.model_dump(exclude_unset=True)
        if "alpha" in changes or "beta" in changes:
            before = {key: value for key, value in before.items() if key not in ("alpha", "beta")}
        deciding = {key: value for key, value in (before | changes).items() if key not in _IDLE_WHEN}
        idle = type(self)(**deciding)._idle_keys()
        if changes.get("text"):
            before.pop("builtin_text", None)
        return type(self)(**{key: value for key, value in before.items() if key not in idle} | changes)

    @property
    def spec(self) -> Spec:
        """What the catalogue says of the workload."""
        return _spec(self.workload)

    @property
    def ends_together(self) -> bool:
        """Whether a round's sites compute at their joint power, so that none waits for a weaker one."""
        return self.work == "pooled" or self.round_time == "mean_power"

    @property
    def corpus(self) -> Corpus | None:
        """The text of a language model."""
        if self.workload == "gpt":
            return Corpus(None, self.text, self.context_tokens, None if self.text else self.builtin_text)
        return Corpus(self.base_model, self.text, self.context_tokens) if self.workload == "llm" else None

    @property
    def tokens_per_sample(self) -> int:
        """How many labels one sample has."""
        if isinstance(self.workload, Workload):
            return self.workload.samples.y[0].size
        return self.context_tokens if self.corpus else 1

    @property
    def adapter(self) -> Adapter | None:
        """What is trained of a language model."""
        return Adapter(self.base_model, self.lora_rank, self.qlora) if self.workload == "llm" else None

    def changes(self) -> dict[str, Any]:
        """The keys that make this scenario out of the default one, as a file would give them."""
        found, deciding, plain = {}, {}, Scenario().model_dump(mode="json")
        for key, value in self.model_dump(mode="json").items():
            if value != plain[key]:
                found[key] = value
                if key in _DECIDING:
                    deciding[key] = getattr(self, key)
                    plain = Scenario(**deciding).model_dump(mode="json")
        return found

    def _idle_keys(self) -> dict[str, str]:
        return {key: reason for key, (reason, is_idle) in _IDLE_WHEN.items() if is_idle(self)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, reason in self._idle_keys().items():
            if key in self.model_fields_set:
                raise InputError(f"{key} has no effect {reason}; leave it out")
        if self.split not in (*self.spec.splits, "shared"):
            raise InputError(f"split: {self.workload} can be split by {', '.join(self.spec.splits)}, or be shared")
        if self.spec.network == "own" and not (self.spec.classes or self.target_loss):
            raise InputError(f"target_accuracy: {self.workload} has no classes, and so no accuracy. Use target_loss")
        if self.spec.network in ("own", "llm") and self.model != "small":
            raise InputError("model: this workload brings its own model; leave this key out")
        if self.work == "pooled" and self.local_epochs:
            raise InputError("local_epochs: pooled work gives all sites the same steps; use local_steps")
        batch = "global_batch" if self.work == "pooled" else "batch_size"
        if not self.local_epochs and self.local_steps * getattr(self, batch) > MAX_ROUND_SAMPLES:
            raise InputError(f"local_steps times {batch} is over the limit of {MAX_ROUND_SAMPLES:,} samples a round")
        if self.sync == "ring" and self.protocol.partition(":")[0] in ("deadline", "buffered"):
            raise InputError("sync: a ring needs every site, so it cannot go on without one. Use star")
        if self.power == "table" and not self.sites_file:
            raise InputError("power: 'table' needs a sites_file")
        if self.power == "wind_and_solar" and self.sites_file:
            raise InputError("power: wind_and_solar puts a site at each farm; leave out the sites_file")
        given = {key: value for key in ("alpha", "beta") if (value := getattr(self, key)) is not None}
        if len(given) == 1 and max(given.values()) > 1:
            raise InputError(f"{min(given)}: given alone it is at most 1, as the other weight is the rest")
        if len(given) == 2 and not any(given.values()):
            raise InputError("alpha and beta cannot both be 0")
        return self


_DECIDING = {"workload", "model", "algorithm", "protocol", "optimiser", "outer_momentum", "stale_updates"}
_DECIDING |= {
    "text",
    "builtin_text",
    "target_accuracy",
    "work",
    "local_epochs",
    "round_time",
    "sites_file",
}  # other defaults follow these
_IDLE_WHEN: Mapping[str, tuple[str, Callable[[Scenario], object]]] = {
    **dict.fromkeys(("base_model", "lora_rank", "qlora"), ("unless workload is llm", lambda s: s.workload != "llm")),
    **dict.fromkeys(
        ("text", "context_tokens"), ("unless workload is llm or gpt", lambda s: s.workload not in ("llm", "gpt"))
    ),
    "builtin_text": ("beside text, or unless workload is gpt", lambda s: s.text or s.workload != "gpt"),
    "samples_per_site": ("when the split is shared", lambda s: s.split == "shared"),
    "fit_steps": ("beside local_epochs, or where sites compute together", lambda s: s.local_epochs or s.ends_together),
    **dict.fromkeys(
        ("top_k_share", "error_feedback"), ("unless compression is top_k", lambda s: s.compression != "top_k")
    ),
    "keep_optimiser_state": ("with SGD, which has no state", lambda s: s.optimiser == "sgd"),
    "target_accuracy": ("beside target_loss", lambda s: s.target_loss and "target_loss" in s.model_fields_set),
    "dirichlet_alpha": ("unless split is dirichlet", lambda s: s.split != "dirichlet"),
    "local_steps": ("beside local_epochs", lambda s: s.local_epochs),
    "batch_size": ("with pooled work, which has global_batch", lambda s: s.work == "pooled"),
    "global_batch": ("unless work is pooled", lambda s: s.work != "pooled"),
    "aggregator": ("without sites_file", lambda s: not s.sites_file),
    "network": ("without sites_file", lambda s: not s.sites_file),
    "power_trace": ("unless power comes from a sites_file", lambda s: s.power != "table"),
    "site_count": ("beside sites_file or wind_and_solar", lambda s: s.sites_file or s.power == "wind_and_solar"),
    **dict.fromkeys(
        ("bandwidth", "bandwidth_fall"), ("with sites_file or colocated", lambda s: s.sites_file or s.colocated)
    ),
    **dict.fromkeys(
        ("near_share", "distance_skew"),
        (
            "with sites_file, colocated or wind_and_solar",
            lambda s: s.sites_file or s.colocated or s.power == "wind_and_solar",
        ),
    ),
    **dict.fromkeys(
        ("start_hour", "forecast_error"),
        ("while power is constant", lambda s: s.power == "uniform" or not isinstance(s.power, str)),
    ),
    "round_time": ("with pooled work, whose sites end together anyway", lambda s: s.work == "pooled"),
    "aggregator_bandwidth": ("with colocated or a ring", lambda s: s.colocated or s.sync == "ring"),
    "shift_time": ("unless power is shifting", lambda s: s.power != "shifting"),
    "host_power_w": ("without gpu_curve", lambda s: not s.gpu_curve),
    "balance_size": ("when alpha or beta is given", lambda s: (s.alpha, s.beta) != (None, None)),
}
