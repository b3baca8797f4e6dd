"""The sites' optimiser. Its state is a value, which a site may keep until it next trains.

A kept state is in checkpoints, and in a real federation it stays at the site.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.schedule import rate_at
from powertrip_lib.core.workloads.model_state import State, as_numbers

LOSS_SCALE = 1024.0  # torch starts at 65,536, which overflows and would cost every round its first steps
GROWTH_STEPS = 2000  # without an overflow, after which the scale doubles
USUAL_DECAY = {"sgd": 0.0, "adamw": 0.01}
_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
_KINDS = ("mean", "square", "steps")


class SiteOptimiser:
    """SGD or AdamW, with torch's defaults. Each element moves alone, so the parameters may be `stacked`, [sites, ...].

    `kept` is what `state` gave for each site before, or nothing for a fresh start. `torch.optim`'s classes would cost
    a fifth of the small CNN's time, and seconds to import. Like them, this holds the parameters themselves and no view
    of them, as a model may give one new memory, by assigning to its `data`.
    """

    def __init__(self, recipe: Recipe, parameters: State, kept: Sequence[State], stacked: bool = True) -> None:
        self.recipe, self.parameters, self.stacked = recipe, parameters, stacked
        self.decay = USUAL_DECAY[recipe.optimiser] if recipe.weight_decay is None else recipe.weight_decay
        self.moments: State = {}
        if recipe.optimiser == "adamw":
            self.counts = torch.zeros(len(parameters), len(kept), device=recipe.device)  # of steps
            for (name, parameter), count in zip(parameters.items(), self.counts, strict=True):
                like = parameter if stacked else parameter[None]
                fresh = torch.zeros_like(like), torch.zeros_like(like), count
                self.moments |= {f"{kind}/{name}": zeros for kind, zeros in zip(_KINDS, fresh, strict=True)}
        for site, own in enumerate(kept):
            for name, value in own.items():
                self.moments[name][site] = value
        self.alike = not any(kept) or self._counts_agree()  # so that one call can move all the sites
        if recipe.precision == "fp16":
            self.scale, self.good_steps = (torch.full((), v, device=recipe.device) for v in (LOSS_SCALE, 0))

    def _counts_agree(self) -> bool:
        """A GPU is not asked, as the host would wait. Our classifiers keep the rounding of their stored runs."""
        if self.recipe.device != "cpu" or self.recipe.network not in ("gpt", "own"):
            return False
        return bool((self.counts == self.counts[:, :1]).all())

    def state(self, site: int) -> State:
        """One site's moments and count of steps; nothing for SGD."""
        return {name: stacked[site].clone() for name, stacked in self.moments.items()}

    def scaled(self, loss: Tensor) -> Tensor:
        """The loss to take gradients of: in fp16 small ones would vanish."""
        return loss * self.scale if self.recipe.precision == "fp16" else loss

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None], done: Sequence[float]) -> None:
        """Move the parameters that have a gradient; of stacked ones, as many of the first sites as it is for.

        `done` is each of those sites' place in the schedule.
        """
        given = zip(self.parameters, gradients, strict=True)
        found = {name: one.to_dense() if one.is_sparse else one for name, one in given if one is not None}
        if not found:
            return
        overflowed = self._unscale(found) if self.recipe.precision == "fp16" else None
        slopes = found if self.stacked else {name: one[None] for name, one in found.items()}
        if self.recipe.clip_norm:
            slopes = _clipped(slopes, self.recipe.clip_norm)
        first = 0
        for rate, alike in groupby(rate_at(self.recipe, count) for count in done):
            sites = slice(first, first := first + len(list(alike)))
            moving = [
                _of(sites, self.parameters[name]) if self.stacked else self.parameters[name][None] for name in slopes
            ]
            own = {name: _of(sites, one) for name, one in slopes.items()}
            if self.moments:
                self._adamw(moving, own, sites, rate, overflowed)
            else:
                self._sgd(moving, own, rate)

    def _sgd(self, moving: list[Tensor], slopes: State, rate: float) -> None:
        for parameter, slope in zip(moving, slopes.values(), strict=True):
            if self.decay:
                parameter.mul_(1 - rate * self.decay)
            parameter.add_(slope, alpha=-rate)

    def _unscale(self, slopes: State) -> Tensor:
        """As `torch.amp.GradScaler` does. Returns whether the step is to be skipped."""
        overflowed = ~torch.stack([one.isfinite().all() for one in slopes.values()]).all()
        slopes |= {name: (one / self.scale).masked_fill(overflowed, 0) for name, one in slopes.items()}
        self.good_steps = (self.good_steps + 1) * ~overflowed
        self.scale = self.scale * torch.where(overflowed, 0.5, 1 + (self.good_steps % GROWTH_STEPS == 0))
        return overflowed.float()

    def _adamw(self, moving: list[Tensor], found: State, sites: slice, rate: float, overflowed: Tensor | None) -> None:
        pairs = zip(moving, found.values(), strict=True)  # the fused step reads memory in order, whatever the strides
        slopes = [slope if slope.stride() == p.stride() else torch.empty_like(p).copy_(slope) for p, slope in pairs]
        means, squares, steps = ([_of(sites, self.moments[f"{kind}/{name}"]) for name in found] for kind in _KINDS)
        fused = self.recipe.device != "mps" and all(map(_can_fuse, moving, means))
        slopes = slopes if fused else [slope.resolve_conj() for slope in slopes]
        lists: Any = [moving, slopes, means, squares, [], [count[0] for count in steps]]
        if not self.alike:  # each site has its own count of steps
            lists = [[own for whole in tensors for own in whole.unbind()] for tensors in (*lists[:-1], steps)]
        options: dict[str, Any] = {"lr": rate, "weight_decay": self.decay, "fused": fused, "foreach": False, **_ADAMW}
        options["found_inf"] = overflowed if fused else None
        adamw(*lists, **options)
        if self.alike and self.recipe.keep_optimiser_state:
            self.counts[:, sites.start + 1 : sites.stop] = self.counts[:, sites.start, None]


def _of(sites: slice, stacked: Tensor) -> Tensor:
    """Slicing takes time, even where it leaves out nothing."""
    return stacked if sites.stop - sites.start == stacked.shape[0] else stacked[sites]


def _clipped(slopes: State, most: float) -> State:
    """Each site's whole gradient, cut to a norm of at most so much, as by `torch.nn.utils.clip_grad_norm_`."""
    norms = [as_numbers(one).reshape(len(one), -1).norm(dim=1) for one in slopes.values()]
    factors = (most / (torch.stack(norms).norm(dim=0) + 1e-6)).clamp(max=1)  # [sites]
    return {name: (one * factors.view(-1, *[1] * (one.dim() - 1))).to(one.dtype) for name, one in slopes.items()}


def _can_fuse(parameter: Tensor, moment: Tensor) -> bool:
    laid_alike = parameter.stride() == moment.stride() or (parameter.is_contiguous() and moment.is_contiguous())
    return laid_alike and not parameter.is_complex()
