"""The tests' oracle: FedAvg as anyone would write it in PyTorch. Of ours it uses the seeds and who has which rows."""

import random

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import default_collate

from powertrip_lib.base.seeds import stream


def seed_all(seed, purpose, own_purpose, *where):
    torch.manual_seed(int(stream(seed, purpose, *where).integers(2**63)))
    others = stream(seed, own_purpose, *where)
    random.seed(int(others.integers(2**32)))
    np.random.seed(int(others.integers(2**32)))  # noqa: NPY002


def state_of(model):
    return {name: value.detach().clone() for name, value in (*model.named_parameters(), *model.named_buffers())}


def wide(value):
    return value.to(torch.complex128 if value.is_complex() else torch.float64)


class PlainLoop:
    """`call(model, x)` gives the logits of a batch as a `DataLoader` collates it."""

    def __init__(self, make, call, train, held_out, site_data, scenario, seed=0):
        self.make, self.call, self.rows, self.held_out = make, call, train, held_out
        self.site_data, self.scenario, self.seed = site_data, scenario, seed
        model = self.model()
        self.trained = {name for name, value in model.named_parameters() if value.requires_grad}
        self.versions = [state_of(model)]

    def model(self, state=None):
        seed_all(self.seed, "weights", "own weights")
        model = self.make()
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            self.call(model.eval(), default_collate(self.held_out[:2])[0])
        model.train()
        for name, value in (*model.named_parameters(), *model.named_buffers()) if state else ():
            value.data.copy_(state[name])
        return model

    def site(self, start, draw, site, steps, batch, short):
        own = self.site_data.rows[self.site_data.starts[site] : self.site_data.starts[site + 1]]
        rng = stream(self.seed, "batches", draw, site)
        order = np.concatenate([own[rng.permutation(len(own))] for _ in range(steps * batch // len(own) + 1)])
        model = self.model(start)
        kind = torch.optim.AdamW if self.scenario.optimiser == "adamw" else torch.optim.SGD
        optimiser = kind(model.parameters(), lr=self.scenario.learning_rate)
        seed_all(self.seed, "dropout", "own draws", draw, site)
        for rows in torch.tensor(order[: steps * batch - short]).split(batch):
            x, y = default_collate([self.rows[row] for row in rows])
            optimiser.zero_grad()
            cross_entropy(self.call(model, x), y).backward()
            optimiser.step()
        return state_of(model)

    def train(self, work):
        """A round. Weights take the sites' steps, however stale; all else is the sites' mean. Returns the loss."""
        number, now, work = len(self.versions), self.versions[-1], work[:]
        columns = work.weight, work.staleness, work.turn, work.sites, work.steps, work.batch, work.short
        ends = []
        for weight, behind, turn, *task in zip(*(column.tolist() for column in columns), strict=True):
            start = self.versions[-1 - behind]
            ends.append((weight, start, self.site(start, number - behind + (turn << 24), *task)))
        new = {}
        for name, value in now.items():
            if name in self.trained:
                mean = wide(value) + sum(weight * (wide(end[name]) - wide(start[name])) for weight, start, end in ends)
            else:
                mean = sum(weight * wide(end[name]) for weight, _, end in ends) / work.weight.sum()
            if not (value.is_floating_point() or value.is_complex()):
                mean = wide(value) + (mean - wide(value)).round()
            new[name] = mean.to(value.dtype)
        model, (x, y) = self.model(new), default_collate(self.held_out)
        seed_all(self.seed, "scoring", "own scoring", number)
        model.eval()
        with torch.no_grad():
            loss = cross_entropy(self.call(model, x), y).item()
        model.train()
        self.versions.append(state_of(model))
        return loss
