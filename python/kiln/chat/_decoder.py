"""A language model, with the tokens that its stream holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

import kiln
from kiln._declared import declared_ports

# A long prompt is read in pieces, which bounds the memory for activations and costs no speed.
LONGEST_PIECE = 512

# Each input that decoders have, from the new tokens and the number of earlier ones.
FEEDS: dict[str, Callable[[list[int], int], ArrayLike]] = {
    "input_ids": lambda tokens, seen: [tokens],
    "attention_mask": lambda tokens, seen: numpy.ones((1, seen + len(tokens))),
    "position_ids": lambda tokens, seen: [range(seen, seen + len(tokens))],
    "cache_position": lambda tokens, seen: range(seen, seen + len(tokens)),
    "use_cache_branch": lambda tokens, seen: [seen > 0],
    "num_logits_to_keep": lambda tokens, seen: 1,
    "logits_to_keep": lambda tokens, seen: 1,
}


def _check_ports(file: Path) -> None:
    """Refuses an unsuitable file before the compile, which may take a while."""
    inputs, outputs, _ = ([port.name for port in ports] for ports in declared_ports(file))
    if "input_ids" not in inputs or "logits" not in outputs:
        raise kiln.Error(
            f"{file}: a language model takes 'input_ids' and gives 'logits', and this one does not"
        )
    if set(inputs) <= FEEDS.keys():
        raise kiln.Error(
            f"{file}: the model takes no key-value cache\n"
            "  hint: export it with one, as Optimum does for the task text-generation-with-past"
        )


class Decoder:
    def __init__(self, file: Path, **options: Any) -> None:
        _check_ports(file)
        model = kiln.compile(file, state="auto", last_position=["logits"], **options)
        assert isinstance(model, kiln.Model), "a model with state has no variants"
        if unknown := [port.name for port in model.inputs if port.name not in FEEDS]:
            raise kiln.Error(
                f"{file}: the model also takes {', '.join(map(repr, unknown))}, which a chat cannot give"
            )
        self._inputs = model.inputs
        self._can_go_back = all(state.axis is not None for state in model.state)
        self._stream = model.stream()
        self._tokens: list[int] = []

    def rewind_for(self, tokens: list[int]) -> list[int]:
        """Keeps what it has read of their beginning, and returns the rest, which is at least the last."""
        pairs = enumerate(zip(self._tokens, tokens[:-1], strict=False))
        shared = next((i for i, (old, new) in pairs if old != new), min(len(self._tokens), len(tokens) - 1))
        if shared < len(self._tokens) and not self._can_go_back:
            self.forget()
        elif shared < len(self._tokens):
            self._stream.truncate(shared)
            del self._tokens[shared:]
        return tokens[len(self._tokens) :]

    def read(self, tokens: list[int]) -> NDArray[Any]:
        """Returns the scores of the token that follows them."""
        for start in range(0, len(tokens), LONGEST_PIECE):
            piece, seen = tokens[start : start + LONGEST_PIECE], len(self._tokens)
            feeds = {
                port.name: numpy.array(FEEDS[port.name](piece, seen), port.dtype) for port in self._inputs
            }
            logits = self._stream.run(feeds)["logits"]
            self._tokens += piece
        return numpy.asarray(logits[0, -1])

    def forget(self) -> None:
        self._stream.reset()
        self._tokens.clear()
