"""How well the data of a set of sites stands for all of the data, judged from label counts."""

import numpy as np

REWEIGHT_STEPS = 3  # more would fit the labels better, but rest the average on ever fewer sites


class Likeness:
    """Scores sets out of some candidate sites. All the sites together score about 1.

    The score is the product of three things:
    - coverage: the squared Bhattacharyya coefficient between the set's mix of labels and the whole's. A set that
      lacks labels making up a fifth of the whole has at most 0.8, which is about the accuracy that it can reach.
    - size: `k / (k + noise)`, as an average of few updates is noisy.
    - breadth, to the power `breadth`: the sites' mean coverage each alone, relative to all sites'. A site with
      one label learns it in a step, and wastes the rest of its round.
    """

    def __init__(
        self, labels: np.ndarray, weight: np.ndarray, candidates: np.ndarray, noise: float, breadth: float
    ) -> None:
        self.whole, self.noise, self.breadth = labels.sum(axis=0) / labels.sum(), noise, breadth
        shares = labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)
        alone = self._coverage(shares)
        # A row for each candidate, which add up over a set: [its part of each label..., its breadth, 1]
        own = [(shares * weight[:, np.newaxis])[candidates], alone[candidates] / alone[alone > 0].mean()]
        self.rows = np.column_stack([*own, np.ones(len(candidates))])

    def score(self, chosen: np.ndarray) -> float:
        """The score of the candidates marked in `chosen`."""
        return float(self._scores(chosen @ self.rows))

    def improve(self, chosen: np.ndarray, among: int) -> None:
        """Add or drop one of the first `among` candidates at a time, in place, while that raises the score."""
        best = self.score(chosen)
        while True:
            scores = self._scores(chosen @ self.rows + np.where(chosen[:among, np.newaxis], -1, 1) * self.rows[:among])
            if scores.max() <= best + 1e-9:
                return
            best = scores.max()
            chosen[scores.argmax()] ^= True

    def _scores(self, sums: np.ndarray) -> np.ndarray:
        sums = np.maximum(sums, 0)
        k = np.maximum(sums[..., -1], 1e-9)
        return self._coverage(sums[..., :-2]) * k / (k + self.noise) * (sums[..., -2] / k) ** self.breadth

    def _coverage(self, counts: np.ndarray) -> np.ndarray:
        return (np.sqrt(counts) @ np.sqrt(self.whole)) ** 2 / np.maximum(counts.sum(axis=-1), 1e-12)


def corrected_weights(labels: np.ndarray, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights under which the sites' labels are more like the whole: steps of expectation-maximisation.

    >>> corrected_weights(np.array([[9, 0], [9, 0], [0, 18]]), np.arange(3), np.full(3, 1 / 3)).tolist()
    [0.25, 0.25, 0.5]
    """
    shares, whole = labels[sites] / labels[sites].sum(axis=1, keepdims=True), labels.sum(axis=0)
    for _ in range(REWEIGHT_STEPS):
        weight = weight * (shares @ (whole / np.maximum(weight @ shares, 1e-12)))
        weight /= weight.sum()
    return weight
