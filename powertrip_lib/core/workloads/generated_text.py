"""A made-up language, so that a language model can be trained with no download. It is no real text.

Its words are strings of syllables, and as unequally common as real ones (Zipf's law). Each has a few likely successors.
So there is something to learn at three ranges: the next letter of a syllable, the rest of a word, and the next word.
"""

from itertools import product

import numpy as np

from powertrip_lib.base.seeds import stream

ONSETS = ("", "t", "s", "n", "r", "h", "d", "l", "m", "w", "b", "th", "f", "p", "g", "st", "k", "ch", "v", "pr")
VOWELS = ("e", "a", "o", "i", "u", "ou", "ea", "y")
ENDINGS = ("", "n", "r", "s", "t", "l", "d", "ng", "m", "ck")
VOCABULARY, SUCCESSORS, SENTENCES, LONGEST = 5000, 4, 60_000, 14


def generated_text() -> str:
    """About three million characters, a sentence a line, and always the same."""
    rng = stream(0, "generated text")
    words = _words(rng)
    commonness = _zipf(len(words))
    successors = rng.choice(len(words), (len(words), SUCCESSORS), p=commonness)
    chosen = rng.choice(len(words), (LONGEST, SENTENCES), p=commonness)
    for place in range(1, LONGEST):
        follower = successors[chosen[place - 1], rng.integers(SUCCESSORS, size=SENTENCES)]
        chosen[place] = np.where(rng.random(SENTENCES) < 0.5, follower, chosen[place])
    lengths = rng.integers(4, LONGEST + 1, SENTENCES)
    sentences = (" ".join(row[:length]) for row, length in zip(words[chosen.T].tolist(), lengths, strict=True))
    return "".join(f"{sentence.capitalize()}.\n" for sentence in sentences)


def _words(rng: np.random.Generator) -> np.ndarray:
    """The commonest first, which are also the shortest."""
    syllables = np.array(["".join(parts) for parts in product(ONSETS, VOWELS, ENDINGS)])
    chances = np.einsum("i,j,k->ijk", *(_zipf(len(parts)) for parts in (ONSETS, VOWELS, ENDINGS))).ravel()
    drawn = rng.choice(syllables, (VOCABULARY, 3), p=chances).tolist()
    return np.array(["".join(row[: 1 + (rank >= 50) + (rank >= 1000)]) for rank, row in enumerate(drawn)], object)


def _zipf(count: int) -> np.ndarray:
    weights = 1 / np.arange(2, count + 2)
    return weights / weights.sum()
