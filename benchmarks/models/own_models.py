"""Models as a user would write them, with no thought of stacking. All but the GPT tell ten classes apart."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def perceptron(inputs: int = 32) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 10))


def normalised() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 10))


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.inner = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.inner(x)


def residual() -> nn.Module:
    blocks = (Residual(nn.LayerNorm(32), nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 32)) for _ in range(3))
    return nn.Sequential(nn.Linear(32, 32), *blocks, nn.Linear(32, 10))


def convolutional() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 8), *block(8, 16), nn.Flatten(), nn.Linear(16 * 7 * 7, 10))


def residual_convolutional() -> nn.Module:
    def layer() -> list[nn.Module]:
        return [nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)]

    first, block = nn.Conv2d(1, 8, 4, stride=4), Residual(*layer(), nn.ReLU(), *layer())
    return nn.Sequential(first, block, nn.ReLU(), nn.Flatten(), nn.Linear(8 * 7 * 7, 10))


class Transformer(nn.Module):
    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(80, 32), nn.Parameter(0.02 * torch.randn(12, 32))
        layer = nn.TransformerEncoderLayer(32, 2, 64, dropout, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(32, 10)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(tokens) + self.position).mean(dim=1))


class Branching(nn.Module):
    """It branches on its data, so it cannot be stacked."""

    def __init__(self) -> None:
        super().__init__()
        self.inner = perceptron()

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x / 10 if x.abs().max() > 10 else x)


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.embed, self.layers, self.head = nn.Embedding(80, 8), kind(8, 16, 2, batch_first=True), nn.Linear(16, 10)

    def forward(self, tokens: Tensor) -> Tensor:
        self.layers.flatten_parameters()
        return self.head(self.layers(self.embed(tokens))[0][:, -1])


class Gathering(nn.Module):
    """Many of its gradients land in one place, where a GPU adds them in any order unless it is told not to."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.head = nn.Linear(32, 4), nn.Linear(512, 10)

    def forward(self, x: Tensor) -> Tensor:
        places = (torch.arange(512, device=x.device) % 4).expand(len(x), -1)
        with torch.backends.cudnn.flags(enabled=False):
            return self.head(self.first(x).gather(1, places))


class OwnGPT(nn.Module):
    """Each next token, with torch's own layers."""

    def __init__(self, vocabulary: int = 80, context: int = 32) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(vocabulary, 32), nn.Embedding(context, 32)
        layer = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(32), enable_nested_tensor=False)
        self.head = nn.Linear(32, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:
        count = tokens.shape[1]
        x = self.embed(tokens) + self.position(torch.arange(count, device=tokens.device))
        mask = nn.Transformer.generate_square_subsequent_mask(count, tokens.device)
        return self.head(self.encoder(x, mask, is_causal=True))


def pooling_adaptively() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(5), nn.Flatten(), nn.Linear(100, 10))


ROW, IMAGE, TOKENS = (32,), (1, 28, 28), (12,)
OWN_MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {  # with the shape of one input
    "Perceptron, 32 inputs": (perceptron, ROW),
    "Perceptron, 784 inputs": (lambda: perceptron(784), IMAGE),
    "With BatchNorm and dropout": (normalised, ROW),
    "Residual, with LayerNorm": (residual, ROW),
    "Convolutions and pooling": (convolutional, IMAGE),
    "Residual convolutions": (residual_convolutional, IMAGE),
    "Transformer": (Transformer, TOKENS),
    "Transformer with dropout": (lambda: Transformer(0.1), TOKENS),
    "Cannot be stacked": (Branching, ROW),
}
HARD_ON_A_GPU: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "LSTM of two layers": (lambda: Recurrent(nn.LSTM), TOKENS),
    "GRU of two layers": (lambda: Recurrent(nn.GRU), TOKENS),
    "Gathering, without cuDNN": (Gathering, ROW),
    "Adaptive pooling": (pooling_adaptively, IMAGE),
}
