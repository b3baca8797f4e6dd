"""The form that every data set is read into."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

IGNORED = -100
"""The label of a token that does not count, as in torch and Hugging Face."""


class Samples(NamedTuple):
    """One entry a sample."""

    x: np.ndarray
    y: np.ndarray
    author: np.ndarray  # the number of its writer, role or speaker; 0 where that is not known
    held_out: np.ndarray  # never given to a site


def by_author(x: np.ndarray, y: np.ndarray, names: Iterable[str], hold_one_in: int) -> Samples:
    """Samples whose held-out part is all the work of some authors, chosen by a hash of their names."""
    authors, author = np.unique(list(names), return_inverse=True)
    held = np.array([zlib.crc32(name.encode()) % hold_one_in == 0 for name in authors], bool)
    return Samples(x, y, author, held[author])
