"""FedAvg (McMahan et al., 2017; Eq. 1 and 2): the global model, one round at a time."""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from powertrip_lib.base.files import write_arrays
from powertrip_lib.base.seeds import stream
from powertrip_lib.base.user_code import blamed
from powertrip_lib.core.training.aggregation import Average
from powertrip_lib.core.training.compression import Codec
from powertrip_lib.core.training.device_data import DeviceData
from powertrip_lib.core.training.leads import Leads
from powertrip_lib.core.training.local_training import Group, LocalTraining, Starts
from powertrip_lib.core.training.losses import scores
from powertrip_lib.core.training.outer_step import OuterStep, tensors_under
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.repeatable_torch import repeatable, seed_torch
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.workloads.generators import PYTHONS_AND_NUMPYS, seeded
from powertrip_lib.core.workloads.gpt import gpt_for
from powertrip_lib.core.workloads.model_building import adapted_model
from powertrip_lib.core.workloads.model_inputs import each
from powertrip_lib.core.workloads.model_state import State, shared_state, trained_parameters
from powertrip_lib.core.workloads.models import build_model
from powertrip_lib.core.workloads.own_model import Asked, own_model
from powertrip_lib.core.workloads.samples import IGNORED
from powertrip_lib.core.world.work import Outcome, Work

if TYPE_CHECKING:
    from powertrip_lib.core.workloads.language_model import LanguageModel

EVALUATION_BATCH = 250  # samples; for a pretrained model, with its large vocabulary, tokens
EVALUATION_TOKENS = 2048


class Trainer:
    """Trains the recipe's model on the sites' data."""

    def __init__(self, recipe: Recipe, site_data: SiteData) -> None:
        self.recipe, self.device = recipe, torch.device(recipe.device)
        self.data = DeviceData(site_data, self.device, recipe.seed, recipe.network)
        self._held_x, self._held_y = self.data.examples(self.data.put(self.data.held.held_out))
        with repeatable(self.device), seeded(PYTHONS_AND_NUMPYS, stream(recipe.seed, "own weights")):
            seed_torch(recipe, "weights")
            self.model = self._new_model(site_data)
            self.local = LocalTraining(recipe, self.data, self.model)
        self.parameters = list(trained_parameters(self.model))
        self.outer = OuterStep(self.parameters, recipe.outer_rate, recipe.outer_momentum)
        how = recipe.compression, recipe.top_k_share, recipe.error_feedback
        self.codec = Codec(shared_state(self.model), self.parameters, *how)
        self.older: dict[int, dict[str, Tensor]] = {}  # versions that work under way started from, by staleness
        self.ahead = Leads(self.outer)
        self.steps_done = [0.0]  # in each version of the model, as the schedule counts them

    def train(self, round_number: int, work: Work) -> Outcome:
        """Do a round's work, average the updates and score the result. The host waits once, at the end."""
        with repeatable(self.device, self.recipe.has_own_code):
            reports = self.step(round_number, work)
            seed_torch(self.recipe, "scoring", round_number)
            with self.local.template.seeded("scoring", round_number):
                score = self.evaluate() if work.scored else reports.new_full((2,), torch.nan)
                accuracy, loss, *losses, agreement = torch.cat([score, reports]).tolist()
        accuracy = round(accuracy, 6) if np.isfinite(loss) else 0.0
        return Outcome(accuracy, loss, np.array(losses, np.float32), agreement)

    def record(self) -> dict[str, list[str]]:
        """How the sites have trained so far, for a stored run's `about`."""
        return {"sites_trained": sorted(self.local.ways)}

    def step(self, round_number: int, work: Work) -> Tensor:
        """Move the global model by the updates' weighted mean. Returns each site's loss, then their agreement."""
        average = Average(self.parameters, self.recipe.aggregation)
        site_losses = torch.zeros(len(work.sites), device=self.device)
        for at, updates, losses in self._updates(round_number, work):
            if self.recipe.compression != "none" and not work.merged:  # merged sites send nothing
                updates = self.codec.expand(self.codec.compress(updates, work.sites[at].tolist()))
            weights = self.data.put(np.array([1] if work.merged else work.weight[at], np.float32))
            average.add(updates, weights)
            if work.lead:
                self.ahead.note(work.lead, work.sites[at].tolist(), updates, weights)
            site_losses.index_copy_(0, self.data.put(at), losses.expand(len(at)))
        self.outer.apply(shared_state(self.model), average.result(), work.share)
        self.ahead.end_round()
        self.steps_done.append(self.steps_done[-1] + work.share * float(np.mean(work.steps)))
        return torch.cat([site_losses, average.agreement().to(self.device)[None]])

    def _updates(self, round_number: int, work: Work) -> Iterator[Group]:
        """Every update, each from the version that its work started from. Keeps the versions that are still awaited."""
        versions = self.older | {0: shared_state(self.model)}
        yield from self.local.updates(Starts(versions, self.steps_done, self.ahead.leads), round_number, work)
        self.older = {behind + 1: versions[behind] if behind else deepcopy(versions[0]) for behind in work.awaited}

    def site_update(
        self, round_number: int, site: int, steps: int, batch: int, short: int = 0, done: float = 0.0
    ) -> tuple[bytes, float]:
        """One site's part of a round: the bytes that it sends, and its loss. The global model stays as it is.

        `done` are the steps that are in the global model, for the schedule.
        """
        work = Work(np.array([site]), np.array([steps]), np.array([batch]), np.ones(1), short=short)
        with repeatable(self.device, self.recipe.has_own_code):
            ((_, update, loss),) = self.local.updates(Starts({0: shared_state(self.model)}, [done]), round_number, work)
        return self.codec.to_bytes(self.codec.compress(update, [site])), loss.item()

    @torch.no_grad()
    def evaluate(self) -> Tensor:
        """Held-out accuracy and mean loss."""
        most_tokens = EVALUATION_BATCH if self.recipe.adapter else EVALUATION_TOKENS
        at_once = min(max(most_tokens // self._held_y[0].numel(), 1), EVALUATION_BATCH)
        parts = [slice(first, first + at_once) for first in range(0, len(self._held_y), at_once)]
        with self.local.template.scoring(self.model) as model:
            accuracy, loss = torch.cat([self._scores(model, part) for part in parts], dim=1).mean(dim=1)
        counted = (self._held_y != IGNORED).float().mean() if self.data.ignores_labels else 1
        return torch.stack([accuracy / counted, loss if self.recipe.own_loss else loss / counted])

    def _scores(self, model: nn.Module, part: slice) -> Tensor:
        x, y, own = each(itemgetter(part), self._held_x), self._held_y[part], self.recipe.own_model
        with blamed(f"scoring {len(y)} held-out samples", own) if own else nullcontext():
            outputs = model(each(torch.clone, x) if own else x)  # a user's code may write into what it is given
            return scores(self.recipe, outputs, y.clone())

    def weights(self) -> dict[str, np.ndarray]:
        """A copy of the global model's trained parameters and buffers."""
        return _arrays(shared_state(self.model))

    def state(self) -> dict[str, np.ndarray]:
        """All that the next round needs: the `weights`, the outer momentum, older versions and what the sites keep."""
        ahead = _numbered("lead", self.ahead.leads) | _numbered("own_velocity", self.ahead.velocities)
        has_schedule = self.recipe.warmup_steps or self.recipe.decay_steps
        counts = {"schedule/steps": np.array(self.steps_done)} if has_schedule else {}
        return (
            self.weights() | self.outer.saved() | _numbered("older", self.older) | ahead | counts | self.sites_state()
        )

    def sites_state(self) -> dict[str, np.ndarray]:
        """What the sites keep between rounds: their error feedback and their optimisers' state."""
        residuals = {f"residual/{site}": left for site, left in self.codec.residuals.items()}
        return _numbered("optimiser", self.local.kept) | _arrays(residuals)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go back to what `state` or `weights` returned."""

        def numbered(prefix: str) -> dict[int, dict[str, Tensor]]:
            found: dict[int, dict[str, Tensor]] = {}
            for key, value in tensors_under(prefix, state, self.device).items():
                number, _, name = key.partition("/")
                found.setdefault(int(number), {})[name] = value
            return found

        for name, value in shared_state(self.model).items():
            value.copy_(torch.tensor(state[name]))
        self.outer.restore(state, self.device)
        residuals = tensors_under("residual/", state, self.device)
        self.codec.residuals = {int(site): left for site, left in residuals.items()}
        self.ahead.leads, self.ahead.velocities = numbered("lead/"), numbered("own_velocity/")
        self.steps_done = state.get("schedule/steps", np.zeros(1)).tolist()
        self.older, self.local.kept = numbered("older/"), numbered("optimiser/")

    def save(self, folder: Path) -> None:
        """Write the global model: a language model's adapter for `peft`, or else the `weights` as `weights.npz`."""
        if self.recipe.adapter:
            cast("LanguageModel", self.model).save(folder)
        else:
            write_arrays(folder / "weights.npz", self.weights())

    def _new_model(self, site_data: SiteData) -> nn.Module:
        recipe = self.recipe
        if recipe.adapter:
            return adapted_model(recipe.adapter, recipe.device).to(self.device).eval()
        if recipe.own_model:
            asked = Asked(self._held_y, recipe.classes, recipe.own_loss)
            return own_model(recipe.own_model, self._held_x, asked, recipe.input_names)
        if recipe.network == "gpt":
            return gpt_for(site_data.x, recipe.size).to(self.device).eval()
        return build_model(recipe.network, recipe.size, recipe.classes).to(self.device).eval()


def _numbered(prefix: str, states: dict[int, State]) -> dict[str, np.ndarray]:
    return _arrays({f"{prefix}/{n}/{name}": value for n, state in states.items() for name, value in state.items()})


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    widened = {name: value.float() for name, value in tensors.items() if value.dtype == torch.bfloat16}  # for NumPy
    return {name: value.cpu().numpy().copy() for name, value in (tensors | widened).items()}
