"""Choosing the next token."""

from dataclasses import dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

from kiln._core import Error


@dataclass
class Sampler:
    # With 0, the likeliest token is always taken.
    temperature: float
    # How many of the likeliest tokens may be drawn; with 0, all.
    top_k: int
    # Of those, the fewest that together have this probability.
    top_p: float
    random: numpy.random.Generator

    def __call__(self, logits: NDArray[Any]) -> int:
        best = int(logits.argmax())
        if not numpy.isfinite(logits[best]):
            raise Error(f"the model gave a token the score {logits[best]}")
        if self.temperature == 0:
            return best
        scores = logits.astype("float64")
        count = min(self.top_k or len(scores), len(scores))
        tokens = numpy.argpartition(-scores, count - 1)[:count]
        tokens = tokens[numpy.argsort(-scores[tokens])]
        with numpy.errstate(over="ignore"):
            totals = numpy.exp((scores[tokens] - scores[best]) / self.temperature).cumsum()
        kept = totals[numpy.searchsorted(totals, min(self.top_p, 1) * totals[-1])]
        return int(tokens[numpy.searchsorted(totals, self.random.random() * kept)])
