"""A small GPT (Radford et al., 2019), to train from scratch: pre-norm blocks with causal attention and no biases.

In place of learnt positions, attention fades with distance (ALiBi; Press et al., 2022). It fades faster than theirs, as
a letter depends on the last few.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SIZES = {
    "small": {"width": 32, "hidden": 64, "layers": 2, "heads": 2},
    "reference": {"width": 384, "hidden": 1536, "layers": 6, "heads": 6},
}


def gpt_for(windows: np.ndarray, size: str) -> "GPT":
    """A new model for a text's [windows, context + 1] tokens."""
    return GPT(int(windows.max()) + 1, **SIZES[size])


class GPT(nn.Module):
    """Each next token, from the tokens up to it.

    >>> sum(p.numel() for p in GPT(vocabulary=64, **SIZES["small"]).parameters())
    20480
    """

    def __init__(self, vocabulary: int, width: int, hidden: int, layers: int, heads: int) -> None:
        super().__init__()
        self.heads, self.embed = heads, nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(_Block(width, hidden, heads) for _ in range(layers))
        self.head = nn.Linear(width, vocabulary, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:  # [batch, tokens] -> [batch, tokens, vocabulary]
        x, fading = self.embed(tokens), _fading(self.heads, tokens.shape[1], tokens.device)
        for block in self.blocks:
            x = block(x, fading)
        return self.head(_normalised(x))


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, hidden, bias=False), nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, fading: Tensor) -> Tensor:  # [batch, tokens, width]
        mixed = self.qkv(_normalised(x)).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in mixed.unbind(2))  # [batch, heads, tokens, features]
        attended = functional.scaled_dot_product_attention(query, key, value, fading)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(_normalised(x)).relu())


def _fading(heads: int, tokens: int, device: torch.device) -> Tensor:
    """[1, heads, tokens, tokens] to add to the attention's logits. It hides the tokens that are yet to come."""
    places = torch.arange(tokens, device=device)
    distance = places[:, None] - places
    slopes = 2 ** (-4 * torch.arange(heads, device=device) / heads)
    return (-slopes.view(1, -1, 1, 1) * distance).masked_fill(distance < 0, -torch.inf)


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])
