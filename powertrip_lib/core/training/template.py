"""The model as it was made. Every site starts from a copy, so that nothing leaks from one site to the next."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from torch import nn

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.seeds import stream
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.workloads.generators import PYTHONS_AND_NUMPYS, generators_in, seeded
from powertrip_lib.core.workloads.model_copies import copied
from powertrip_lib.core.workloads.model_state import (
    State,
    are_equal,
    load,
    shared_state,
    tensors_of,
    trained_parameters,
)


class Template:
    """`generators` are those, beside torch's own, that a user's model or loss may draw from."""

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        self.seed, self.has_own_code, self.has_own_model = recipe.seed, recipe.has_own_code, bool(recipe.own_model)
        own = generators_in(model if recipe.own_model else None, recipe.local_loss, recipe.own_loss)
        self.generators = [*PYTHONS_AND_NUMPYS, *own] if recipe.has_own_code else []
        base = [one for one in model.parameters() if not one.requires_grad] if recipe.adapter else []
        self._shared = [*own, *base]
        self.model = copied(model, self._shared)
        self.model.train()
        self._shapes = {name: value.shape for name, value in tensors_of(model).items()}
        self.trained, self.sent = set(trained_parameters(model)), list(shared_state(model))
        self._frozen = {name: one for name, one in self.model.named_parameters() if name not in self.sent}

    def copy(self) -> nn.Module:
        """A model in training mode."""
        return copied(self.model, self._shared)

    @contextmanager
    def loaded(self, start: State) -> Iterator[nn.Module]:
        """A model to train from `start`. Ours keep nothing but their tensors, so one of them serves every site."""
        model = self.copy() if self.has_own_code else self.model
        load(model, start)
        yield model
        self.check(model)

    @contextmanager
    def scoring(self, model: nn.Module) -> Iterator[nn.Module]:
        """The global model, to be scored.

        A user's is copied and only then put in `eval` mode, as it may keep what it has worked out from older weights.
        """
        if not self.has_own_model:
            yield model
            return
        scored, state = self.copy(), shared_state(model)
        load(scored, state)
        scored.eval()
        yield scored
        scored.train()
        tensors = self._of_the_same_shapes(scored)
        for name, value in state.items():  # as in a plain loop, it may have changed itself
            value.copy_(tensors[name])

    def seeded(self, purpose: str, round_number: int, site: int = 0) -> AbstractContextManager[None]:
        """A block in which `generators` give the numbers of one of our streams."""
        if not self.generators:
            return nullcontext()
        return seeded(self.generators, stream(self.seed, f"own {purpose}", round_number, site))

    def check(self, trained: nn.Module) -> None:
        """Refuses a copy that has changed in a way that no update can carry."""
        if not self.has_own_code:
            return
        tensors = self._of_the_same_shapes(trained)
        for name, frozen in self._frozen.items():
            if tensors[name].requires_grad or not (tensors[name] is frozen or are_equal(tensors[name], frozen)):
                raise InputError(
                    f"The model's {name} is frozen at first, so sites do not send it, but training changes it. Leave"
                    " requires_grad on when the model is made, and use torch.no_grad() where it should not learn."
                )

    def _of_the_same_shapes(self, model: nn.Module) -> State:
        tensors = tensors_of(model)
        for name in sorted(tensors.keys() | self._shapes.keys()):
            if name not in tensors or tensors[name].shape != self._shapes.get(name):
                raise InputError(f"The model's {name} changes its shape, so the sites' cannot be averaged.")
        return tensors
