"""The paper's three models, each at its reference size and at a size that two cores can train."""

import math

import torch
from torch import Tensor, nn


def build_model(network: str, size: str, classes: int) -> nn.Module:
    """A new model, with weights from torch's own random state.

    >>> sum(p.numel() for p in build_model("cnn", "reference", 62).parameters())
    1690046
    """
    small = size == "small"
    if network == "cnn":
        return small_cnn(classes) if small else fedavg_cnn(classes)
    if network == "lstm":
        return CharacterLSTM(classes, 64, 1, context=6) if small else CharacterLSTM(classes, 256, 2, context=80)
    if small:
        return KeywordTransformer(classes, width=32, hidden=64, layers=2, frames_per_token=7)
    return KeywordTransformer(classes, width=64, hidden=256, layers=12, frames_per_token=1)


def small_cnn(classes: int) -> nn.Sequential:
    """Two strided convolutions and a linear layer."""
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2),  # [8, 12, 12]
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2),  # [16, 5, 5]
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 5 * 5, classes),
    )


def fedavg_cnn(classes: int) -> nn.Sequential:
    """The CNN of McMahan et al. (2017)."""
    return nn.Sequential(
        nn.Conv2d(1, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),  # [32, 14, 14]
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),  # [64, 7, 7]
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 512),
        nn.ReLU(),
        nn.Linear(512, classes),
    )


class CharacterLSTM(nn.Module):
    """The next character from the last `context` ones, as in LEAF (Caldas et al., 2018)."""

    def __init__(self, classes: int, width: int, layers: int, context: int) -> None:
        super().__init__()
        self.context = context
        self.embed = nn.Embedding(classes, 8)
        self.lstm = nn.LSTM(8, width, layers, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, letters: Tensor) -> Tensor:  # [batch, 80] -> [batch, classes]
        return self.head(self.lstm(self.embed(letters[:, -self.context :]))[0][:, -1])


class KeywordTransformer(nn.Module):
    """KWT (Berg et al., 2021): a post-norm transformer with one head over frames of MFCCs."""

    def __init__(self, classes: int, width: int, hidden: int, layers: int, frames_per_token: int) -> None:
        super().__init__()
        self.tokens = 98 // frames_per_token
        self.embed = nn.Linear(40 * frames_per_token, width)
        self.summary = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.position = nn.Parameter(0.02 * torch.randn(1, self.tokens + 1, width))
        self.blocks = nn.Sequential(*(_Block(width, hidden) for _ in range(layers)))
        self.head = nn.Linear(width, classes)

    def forward(self, frames: Tensor) -> Tensor:  # [batch, 98, 40] -> [batch, classes]
        tokens = self.embed(frames.reshape(len(frames), self.tokens, -1))
        tokens = torch.cat([self.summary.expand(len(frames), -1, -1), tokens], dim=1) + self.position
        return self.head(self.blocks(tokens)[:, 0])


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:  # [batch, tokens, width]
        query, key, value = self.qkv(tokens).chunk(3, dim=-1)
        attention = (query @ key.mT / math.sqrt(query.shape[-1])).softmax(dim=-1)
        tokens = self.norm_1(tokens + self.out(attention @ value))
        return self.norm_2(tokens + self.mlp(tokens))
