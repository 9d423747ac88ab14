"""A compiled model that also takes what ONNX Runtime would, where its file says otherwise.

ONNX Runtime takes declared shapes as hints, and published files rely on that. One may use a single name for
two sizes, declare a formula that its callers break, or have an initializer that a feed replaces.
"""

from collections.abc import Mapping
from typing import Any

from kiln import _core
from kiln._collections import pack_feeds, unpack_results
from kiln._declared import Declared
from kiln._specializing import Compiler, Needs, SpecializingModel


class AdaptingModel(_core.Model):
    """It is compiled for what the file declares. Feeds that break that go to a variant, compiled for them."""

    def __init__(self, model: _core.Model, declared: Declared, compiler: Compiler | None) -> None:
        super().__init__(model)
        self._declared = declared
        self._has_collections = _has_collections(model, declared)
        self._variants = compiler and SpecializingModel(declared, compiler, Needs())

    def run(self, feeds: Mapping[str, Any], *, cuda_stream: int | None = None) -> dict[str, Any]:
        """Like `Model.run`. A sequence is a list of arrays, and an absent optional is None."""
        try:
            if not self._has_collections:
                return super().run(feeds, cuda_stream=cuda_stream)
            results = super().run(pack_feeds(self._declared.inputs, feeds), cuda_stream=cuda_stream)
            return unpack_results(self._declared.outputs, results)
        except _core.ArgumentError as refusal:
            if self._variants is None:
                raise
            if _takes_sequences(self._declared) or any(
                port.name in feeds for port in self._declared.defaults
            ):
                return self._variants.run(feeds, cuda_stream=cuda_stream)
            if not isinstance(refusal, _core.DisagreementError):
                raise
            try:
                return self._variants.run(feeds, cuda_stream=cuda_stream)
            except _core.ArgumentError as second:
                # The sizes did have to agree, and the first refusal says so best.
                raise _core.ArgumentError(str(refusal).partition("\n")[0]) from second

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Like a saved model, a copy has no compiler."""
        return AdaptingModel, (_core.Model(self), self._declared, None)


def adapted(model: _core.Model, declared: Declared, compiler: Compiler) -> _core.Model:
    """Returns `model` itself if there is nothing to adapt to, so that its source need not be kept."""
    names = [extent for port in declared.inputs for extent in port.shape or () if isinstance(extent, str)]
    may_disagree = len(set(names)) < len(names) or any(port.has_formula() for port in declared.inputs)
    if may_disagree or declared.defaults or _takes_sequences(declared):
        return AdaptingModel(model, declared, compiler)
    return AdaptingModel(model, declared, None) if _has_collections(model, declared) else model


def _takes_sequences(declared: Declared) -> bool:
    return any(port.is_sequence for port in declared.inputs)


def _has_collections(model: _core.Model, declared: Declared) -> bool:
    """A sequence or an optional among the outputs shows in the extra tensors that stand beside it."""
    takes_any = any(port.is_sequence or port.is_optional for port in declared.inputs)
    return takes_any or len(model.outputs) > len({port.name for port in declared.outputs})
