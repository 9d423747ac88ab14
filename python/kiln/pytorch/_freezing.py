"""The option `freeze`: a segment is compiled when a call brings its weights, with those as constants.

It cannot be done sooner, since Dynamo gives one graph to all modules of a class. Dynamo's own
`prepare_freezing` would specialise that graph, but it is a setting of the whole process.
"""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.weak import WeakIdKeyDictionary

from kiln.pytorch._runners import Runner
from kiln.pytorch._segment import Segment

# Each frozen model holds a copy of one module's weights. A program that gets this far probably makes a new
# module for each call, so later ones are not frozen.
_MOST_MODULES = 256


def _may_freeze(weight: torch.Tensor) -> bool:
    """Some buffers change without a new version number: a norm's running statistics, which are vectors, and
    anything made in inference mode, such as a cache. Those stay inputs."""
    return isinstance(weight, torch.nn.Parameter) or (weight.ndim > 1 and not weight.is_inference())


def _stamp_of(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class _Frozen:
    """A model for the weights of one module, by their positions among the segment's inputs."""

    def __init__(self, segment: Segment, tensors: Sequence[torch.Tensor], positions: Sequence[int]) -> None:
        self.runner = Runner(segment, {position: tensors[position] for position in positions})
        self.stamps = {position: _stamp_of(tensors[position]) for position in positions}
        # The addresses of the weights that an optimiser has changed since.
        self.stepped: set[int] = set()
        # While these last, no other tensor gets their addresses.
        self._storages = [tensors[position].untyped_storage() for position in positions]
        _watched_for_steps().add(self)

    def unchanged_in(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        return [
            position
            for position, (address, version) in self.stamps.items()
            if _stamp_of(tensors[position]) == (address, version) and address not in self.stepped
        ]


@functools.cache
def _watched_for_steps() -> weakref.WeakSet[_Frozen]:
    """The frozen models that are told of each optimiser's step. A fused optimiser changes weights and leaves
    their version numbers as they were."""
    watched: weakref.WeakSet[_Frozen] = weakref.WeakSet()

    def note_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
        # A compiled step does change the version numbers.
        if torch.compiler.is_compiling() or not watched:
            return
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        addresses = {weight.data_ptr() for weight in weights if weight.grad is not None}
        for frozen in watched:
            frozen.stepped |= addresses.intersection(address for address, _ in frozen.stamps.values())

    register_optimizer_step_post_hook(note_step)
    return watched


class Freezer:
    """Runs a segment with a frozen model for each module, which it knows by the module's first parameter.
    A weight that is seen to change is an input from then on."""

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
