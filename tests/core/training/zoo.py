"""Awkward models and rows, as people write them. Each tells four classes apart."""

import random
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

_seeded = torch.Generator().manual_seed(0)
X, TOKENS = torch.randn(100, 8, generator=_seeded), torch.randint(9, (100, 5), generator=_seeded)
Y, MASK = X[:, :4].argmax(dim=1), (torch.arange(5) <= TOKENS[:, :1] % 5).long()


class Of(nn.Module):
    """A model from a function, its parts and its buffers."""

    def __init__(self, function, *parts, **buffers):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, x):
        return self.function(self, x, *self.parts)


class Animal(NamedTuple):
    make: Callable
    stacks: bool
    inputs: list = list(X)  # noqa: RUF012
    call: Callable = lambda model, x: model(x)


ZOO: dict[str, Animal] = {}


def headed(stacks, **buffers):
    """Adds a model that is a function of itself, a batch and one linear layer."""

    def add(function):
        def make():
            return Of(function, nn.Linear(8, 4), **{name: value.clone() for name, value in buffers.items()})

        ZOO[function.__name__] = Animal(make, stacks)

    return add


def made(stacks, *more):
    def add(make):
        ZOO[make.__name__] = Animal(make, stacks, *more)
        return make

    return add


@headed(stacks=False)
def weights_given_new_memory(_, x, head):
    head.weight.data = head.weight.data.renorm(2, 0, 0.6).T.contiguous().T
    return head(x)


@headed(stacks=False)
def weights_clamped_in_place(_, x, head):
    head.weight.data.clamp_(-0.25, 0.25)
    return head(x)


@headed(stacks=False, done=torch.tensor(False))
def set_up_by_its_first_batch(model, x, head):
    if model.training and not model.done:
        head.bias.data.copy_(x.mean(0)[:4])
        model.done.fill_(True)
    return head(x)


@headed(stacks=False, done=torch.tensor(False))
def set_up_by_whatever_comes_first(model, x, head):
    if not model.done:
        head.bias.data.copy_(x.mean(0)[:4])
        model.done = torch.tensor(True)
    return head(x)


@headed(stacks=True)
def flag_in_an_attribute(model, x, head):
    first, model.was_called = not hasattr(model, "was_called"), True
    return head(x) * (2 if first and model.training else 1)


@headed(stacks=True)
def counts_in_a_list(model, x, head):
    vars(model).setdefault("calls", []).append(None)
    return head(x) * (len(model.calls) if model.training else 1)


@headed(stacks=True, chosen=torch.arange(16) % 2 == 0)
def indexes_by_a_mask(model, x, head):
    return head(x.repeat(1, 2)[:, model.chosen])


@headed(stacks=True, seen=torch.zeros(8, dtype=torch.bool))
def notes_in_a_mask(model, x, head):
    if model.training:
        model.seen |= x[0] > 1
    return head(x * (1 + model.seen))


@headed(stacks=True, left=torch.tensor(200, dtype=torch.uint8), large=torch.tensor(2**40))
def counts_down_and_far(model, x, head):
    if model.training:
        model.left -= 7
        model.large += 2**30 + 1
    return head(x) * model.left / 200


@headed(stacks=True)
def writes_into_its_input(_, x, head):
    return head(x.mul_(2))


@headed(stacks=True)
def drops_out_even_when_scored(_, x, head):
    return head(functional.dropout(x, 0.3))


@headed(stacks=False)
def draws_from_python_and_numpy(_, x, head):
    return head(x * (1 + random.random() / 1e6) + np.random.rand())  # noqa: NPY002


@headed(stacks=True)
def takes_the_largest_of_a_batch(_, x, head):
    return head(x - x.amax(0))


@headed(stacks=False)
def clips_a_gradient_on_its_way(_, x, head):
    logits = head(x)
    if logits.requires_grad:
        logits.register_hook(lambda slope: slope.clamp(-0.1, 0.1))
    return logits


@headed(stacks=True)
def sets_cudnns_flags(_, x, head):
    with torch.backends.cudnn.flags(enabled=False):
        assert not torch.backends.cuda.matmul.allow_tf32
        return head(x)


@made(stacks=True)
def normalised():
    layers = nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8, momentum=0.5), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(8, 4))


@made(stacks=True)
def lazy():
    return nn.Sequential(nn.LazyLinear(8, bias=False), nn.LazyBatchNorm1d(), nn.LazyLinear(4))


@made(stacks=True)
def complex_weights():
    def forward(_, x, layer):
        return (torch.fft.rfft(x) @ layer.weight.T + layer.bias).real

    return Of(forward, nn.Linear(5, 4, dtype=torch.cfloat))


@made(True, list(torch.fft.rfft(X)))
def complex_inputs():
    return Of(lambda _, x, layer: layer(x).abs(), nn.Linear(5, 4, dtype=torch.cfloat))


@made(True, list(X.double()))
def in_double():
    return nn.Linear(8, 4).double()


@made(stacks=True)
def follows_itself_in_frozen_weights():
    def forward(model, x, head, teacher):
        if model.training:
            with torch.no_grad():
                teacher.weight.mul_(0.7).add_(0.3 * head.weight)
        return head(x) + teacher(x)

    return Of(forward, nn.Linear(8, 4), nn.Linear(8, 4).requires_grad_(False))


@made(stacks=True)
class WithLambdas(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head, self.scale = nn.Linear(8, 8), nn.Linear(8, 4), nn.Parameter(torch.ones(8))
        self.scaled = lambda x: x * self.scale
        self.first.register_forward_hook(lambda *call: setattr(self, "features", call[2]))

    def forward(self, x):
        return self.head(self.scaled(self.first(x)).tanh() + self.features)


@made(stacks=True)
class FreezesWhenItTrains(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 4))

    def train(self, mode=True):
        self[0].requires_grad_(not mode)
        return super().train(mode)


@made(stacks=True)
class MergesWhenScored(nn.Linear):
    """An adapter that is folded into the frozen weights outside training."""

    def __init__(self):
        super().__init__(8, 4)
        self.weight.requires_grad = False
        self.adapter = nn.Parameter(torch.randn(4, 8) / 9)

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += self.adapter.data * (-1 if mode else 1)
        super().train(mode)

    def forward(self, x):
        return super().forward(x) + self.training * (x @ self.adapter.T)


@headed(stacks=True)
def keeps_its_weights_while_scored(model, x, head):
    if model.training or not hasattr(model, "doubled"):
        model.doubled = 2 * head.weight
    return x @ model.doubled.T


@made(stacks=False)
def pruned_by_a_hook():
    layer = nn.Linear(8, 4)
    layer.weight.register_hook(lambda slope: slope * (torch.arange(8) % 2))
    return layer


@made(stacks=False)
def checkpointed():
    def forward(model, x, first, head):
        return checkpoint(head, first(x), use_reentrant=True) if model.training else head(first(x))

    return Of(forward, nn.Linear(8, 8), nn.Linear(8, 4))


@made(stacks=True)
def weight_norm_of_old():
    with warnings.catch_warnings(action="ignore"):
        return nn.utils.weight_norm(nn.Linear(8, 4))


@made(stacks=False)
def spectral_norm():
    return nn.utils.parametrizations.spectral_norm(nn.Linear(8, 4))


@made(stacks=True)
def scripted():
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.script(nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 4)))


@made(False, list(TOKENS))
def embedding_with_a_limit():
    return nn.Sequential(nn.Embedding(9, 3, max_norm=1), nn.Flatten(), nn.Linear(15, 4))


@made(True, list(TOKENS))
def causal_by_a_boolean_mask():
    def forward(model, x, embed, encoder, head):
        return head(encoder(embed(x), mask=model.later)[:, -1])

    layer = nn.TransformerEncoderLayer(4, 1, 4, 0.1, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
    return Of(forward, nn.Embedding(9, 4), encoder, nn.Linear(4, 4), later=torch.ones(5, 5, dtype=torch.bool).triu(1))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Embedding(9, 4)

    def forward(self, input_ids, attention_mask=None):
        seen = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return (self.scores(input_ids) * seen[..., None]).sum(1)


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs)


class OtherName(Words):
    def forward(self, input_ids, mask=None, **_):
        return super().forward(input_ids, mask)


class OtherOrder(Words):
    def forward(self, attention_mask, ids):
        return super().forward(ids, attention_mask)


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.words = nn.Linear(8, 4), Words()

    def forward(self, x, tokens):
        return self.head(x) + self.words(tokens)


TEXTS = [{"input_ids": ids, "attention_mask": mask} for ids, mask in zip(TOKENS, MASK, strict=True)]
UNLIKE, ALIKE = list(zip(X, TOKENS, strict=True)), list(zip(TOKENS, MASK, strict=True))
ZOO |= {
    "wrapped": Animal(lambda: Wrapper(Words()), True, TEXTS, lambda model, x: model(**x)),
    "mask_by_another_name": Animal(OtherName, True, TEXTS, lambda model, x: model(*x.values())),
    "mask_first": Animal(OtherOrder, True, TEXTS, lambda model, x: model(x["attention_mask"], x["input_ids"])),
    "takes_a_dict": Animal(lambda: Of(lambda _, x, words: words(**x), Words()), True, TEXTS),
    "unlike_inputs": Animal(Both, True, UNLIKE, lambda model, x: model(*x)),
    "wrapped_unlike_inputs": Animal(
        lambda: Wrapper(Both()), True, [{"a": a, "b": b} for a, b in UNLIKE], lambda model, x: model(*x.values())
    ),
    "takes_a_tuple": Animal(lambda: Of(lambda _, x, both: both(*x), Both()), True, UNLIKE),
    "alike_inputs": Animal(Words, True, ALIKE, lambda model, x: model(*x)),
    "takes_a_tuple_of_alike": Animal(lambda: Of(lambda _, x, words: words(x[0], x[1]), Words()), True, ALIKE),
}
