"""Lists for sequences and None for absent optionals, at the ports of a model that takes only tensors.

A sequence "x" is one tensor, in which each element is padded to the largest, and the tensor "x.shapes", which
has a row for each. An optional "x" has "x.present" beside it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from kiln import _core
from kiln._declared import DeclaredPort


def pack_feeds(inputs: Sequence[DeclaredPort], feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves alone what is packed already."""
    packed = dict(feeds)
    for port in inputs:
        if port.is_optional and f"{port.name}.present" not in feeds:
            is_present = feeds.get(port.name) is not None
            packed[f"{port.name}.present"] = numpy.array(is_present)
            if not is_present:
                packed[port.name] = [] if port.is_sequence else numpy.zeros(_least_shape(port), port.dtype)
        if port.is_sequence and port.name in packed and f"{port.name}.shapes" not in feeds:
            packed[port.name], packed[f"{port.name}.shapes"] = _pad(port, packed[port.name])
    return packed


def unpack_results(outputs: Sequence[DeclaredPort], results: dict[str, Any]) -> dict[str, Any]:
    """A file need not declare its outputs' types, so this goes by the tensors that came."""
    unpacked = {port.name: results.pop(port.name) for port in outputs if port.name in results}
    for name, value in unpacked.items():
        if isinstance(value, _core.CudaTensor) and results.keys() & {f"{name}.shapes", f"{name}.present"}:
            raise _core.UnsupportedError(
                f"output '{name}' is a sequence or an optional, so it cannot stay on a CUDA device\n"
                "  hint: feed arrays in host memory, and give no cuda_stream"
            )
        if (shapes := results.get(f"{name}.shapes")) is not None:
            unpacked[name] = [_element(value[i, ...], shape) for i, shape in enumerate(shapes)]
        if not results.get(f"{name}.present", True):
            unpacked[name] = None
    return unpacked


def _element(row: NDArray[Any], shape: NDArray[numpy.int64]) -> NDArray[Any]:
    """An axis that the element lacks has the extent -1."""
    corner: tuple[Any, ...] = (*(slice(extent) if extent >= 0 else 0 for extent in shape), ...)
    return numpy.array(row[corner])


def _least_shape(port: DeclaredPort) -> list[int]:
    return [extent if isinstance(extent, int) else 0 for extent in port.shape or ()]


def _pad(port: DeclaredPort, feed: object) -> tuple[NDArray[Any], NDArray[numpy.int64]]:
    if not isinstance(feed, list | tuple):
        raise _core.ArgumentError(f"input '{port.name}' must be a list of arrays, not {type(feed).__name__}")
    elements = [_core.copy_input(element, port.name) for element in feed]
    rank = elements[0].ndim if elements else len(port.shape or ())
    for element in elements:
        if element.dtype != port.dtype:
            raise _core.ArgumentError(f"input '{port.name}' must hold {port.dtype}, but has {element.dtype}")
        if element.ndim != rank:
            raise _core.UnsupportedError(f"input '{port.name}' mixes the ranks {rank} and {element.ndim}")
    shapes = numpy.array([element.shape for element in elements], numpy.int64).reshape(len(elements), rank)
    padded = numpy.zeros((len(elements), *shapes.max(axis=0, initial=0)), port.dtype)
    for i, element in enumerate(elements):
        corner: tuple[Any, ...] = (i, *map(slice, element.shape))
        padded[corner] = element
    return padded, shapes
