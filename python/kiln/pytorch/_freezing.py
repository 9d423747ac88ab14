"""The option `freeze`: a segment is compiled when a call brings its weights, with those as constants."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.weak import WeakIdKeyDictionary

from kiln.pytorch._runners import Runner
from kiln.pytorch._segment import Segment

# Each holds a copy of one module's weights. Past this, modules are being made anew for each call.
_MOST_MODULES = 256


def _may_freeze(weight: torch.Tensor) -> bool:
    """Other buffers may change with no trace: a norm's statistics do, and a cache made in inference mode."""
    return isinstance(weight, torch.nn.Parameter) or (weight.ndim > 1 and not weight.is_inference())


def _stamp_of(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class _Frozen:
    """A model for the weights of one module, by their positions among the segment's inputs."""

    def __init__(self, segment: Segment, tensors: Sequence[torch.Tensor], positions: Sequence[int]) -> None:
        self.runner = Runner(segment, {position: tensors[position] for position in positions})
        self.stamps = {position: _stamp_of(tensors[position]) for position in positions}
        self.stepped: set[int] = set()
        # While these last, no other tensor gets their addresses.
        self._storages = [tensors[position].untyped_storage() for position in positions]
        _watched_for_steps().add(self)

    def unchanged_in(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        stamps = self.stamps.items()
        return [i for i, stamp in stamps if _stamp_of(tensors[i]) == stamp and stamp[0] not in self.stepped]


@functools.cache
def _watched_for_steps() -> weakref.WeakSet[_Frozen]:
    """A fused optimiser changes weights without moving their versions."""
    watched: weakref.WeakSet[_Frozen] = weakref.WeakSet()

    def note_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
        # A compiled step does move them.
        if torch.compiler.is_compiling() or not watched:
            return
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        addresses = {weight.data_ptr() for weight in weights if weight.grad is not None}
        for frozen in watched:
            frozen.stepped |= addresses.intersection(address for address, _ in frozen.stamps.values())

    register_optimizer_step_post_hook(note_step)
    return watched


class Freezer:
    """Dynamo gives one graph to all modules of a class, so each gets a model of its own, under its first
    parameter. A weight that is seen to change is an input from then on."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._weights = [position for position, port in enumerate(segment.inputs) if port.is_weight]
        self._modules = WeakIdKeyDictionary()
        self._modules_seen = 0
        self._plain = functools.cache(lambda: Runner(segment, {}))

    def __call__(self, tensors: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
        weights = (tensors[position] for position in self._weights)
        owner = next((x for x in weights if isinstance(x, torch.nn.Parameter)), self._segment)
        frozen: _Frozen | None = self._modules.get(owner)
        if frozen is None:
            if self._modules_seen == _MOST_MODULES:
                return self._plain()(tensors, numbers)
            self._modules_seen += 1
            constant = [position for position in self._weights if _may_freeze(tensors[position])]
        else:
            constant = frozen.unchanged_in(tensors)
        if frozen is None or len(constant) < len(frozen.stamps):
            frozen = self._modules[owner] = _Frozen(self._segment, tensors, constant)
        return frozen.runner(tensors, numbers)
