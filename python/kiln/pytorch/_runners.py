"""Calls a segment's model with PyTorch's tensors."""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

import kiln
from kiln import _core
from kiln.pytorch._layouts import Layout, is_dense
from kiln.pytorch._segment import Port, Segment
from kiln.pytorch._types import as_real


class RunError(kiln.Error, RuntimeError, IndexError):
    """Data that an operator cannot take. Eager mode raises a RuntimeError or an IndexError, so it is both."""


class _Threads:
    """Kiln's kernels run on PyTorch's own threads, since two pools would spin on each other's cores."""

    # The address of GOMP_parallel, or 0 for Kiln's own pool.
    fork_join = 0
    if torch.backends.openmp.is_available():
        fork_join = ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value or 0


# OpenMP would wait for threads that the child of a fork does not have.
os.register_at_fork(after_in_child=lambda: setattr(_Threads, "fork_join", 0))


class Runner:
    def __init__(self, segment: Segment, frozen: Mapping[int, torch.Tensor]) -> None:
        options, translation = segment.options, segment.translate(frozen)
        self._device = segment.device
        self._takes_seed = translation.takes_seed
        self._inputs = [_Input(i, port) for i, port in enumerate(segment.inputs) if i not in frozen]
        self._numbers = [(position, segment.numbers[position]) for position in translation.fed_numbers]
        self._outputs = [_Output(port) for port in segment.outputs]

        target = options.target if self._device.type == "cpu" else "cuda"
        build = functools.partial(
            kiln.compile,
            translation.graph,
            target=target,
            precision=options.precision,
            threads=torch.get_num_threads(),
            tuning=options.tuning,
        )
        model = build() if self._device.type == "cpu" else _core.on_device(self._device.index, build)
        assert isinstance(model, kiln.Model)
        self._model = model
        self._embedded = _core.Embedded(model)
        self._takes_threads = target.startswith("cpu")

    def __call__(self, tensors: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
        feeds = [each.take(tensors) for each in self._inputs]
        feeds += [number.to_tensor(numbers[position]) for position, number in self._numbers]
        if self._takes_seed:
            # From the device's own generator, so that `manual_seed` and `fork_rng` work.
            feeds.append(torch.randint(2**62, (), device=self._device))
        try:
            return self._run_on_cpu(feeds) if self._device.type == "cpu" else self._run_on_cuda(feeds)
        except kiln.Error as error:
            raise RunError(str(error)) from None

    def _run_on_cpu(self, feeds: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        results: list[Any] = []

        def allocate(shapes: list[list[int | None]]) -> list[int]:
            results.extend(
                None if None in shape else output.empty(shape)
                for output, shape in zip(self._outputs, shapes, strict=True)
            )
            return [0 if result is None else result.data_ptr() for result in results]

        fork_join = _Threads.fork_join if self._takes_threads else 0
        # Where the data decide a shape, nothing can be allocated ahead, and Kiln returns memory of its own.
        late = self._embedded.run(
            [x.data_ptr() for x in feeds], [x.shape for x in feeds], allocate, fork_join
        )
        for position, result in enumerate(results):
            if result is None:
                results[position] = self._outputs[position].adopt(late[position]).clone()
        return results

    def _run_on_cuda(self, feeds: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        by_name = {port.name: feed.detach() for port, feed in zip(self._model.inputs, feeds, strict=True)}
        stream = torch.cuda.current_stream(self._device).cuda_stream
        results = _core.on_device(self._device.index, lambda: self._model.run(by_name, cuda_stream=stream))
        return list(map(_Output.adopt, self._outputs, results.values()))


class _Input:
    """Finds one of a call's tensors, as the model reads it."""

    def __init__(self, position: int, port: Port) -> None:
        self._position, self._layout, self._dtype = position, port.layout, port.traced.dtype
        self._is_plain = port.layout.is_row_major and not self._dtype.is_complex
        self._is_cpu = port.traced.device.type == "cpu"

    def take(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        tensor = tensors[self._position]
        # Dynamo guards these, but not what a hook gives back for a saved tensor.
        if tensor.dtype is not self._dtype or tensor.is_cpu != self._is_cpu:
            raise RunError(
                f"a tensor that was traced as {self._dtype} came as {tensor.dtype}, on {tensor.device}"
            )
        # Autograd has a kind of zeros that holds no memory.
        if tensor._is_zerotensor():
            tensor = tensor.clone()
        if self._is_plain and tensor.is_contiguous() and not tensor.is_neg():
            return tensor
        return as_real(self._layout.pack(tensor))


class _Output:
    """Makes tensors that lie as the model writes them."""

    def __init__(self, port: Port) -> None:
        traced = port.traced
        self._dtype, self._layout, self._inverse = traced.dtype, port.layout, port.layout.inverse
        # An axis of one element may have any stride, and PyTorch's says which memory format is meant.
        is_fixed = all(isinstance(number, int) for number in (*traced.shape, *traced.stride()))
        is_as_traced = is_fixed and is_dense(traced) and Layout.of(traced) == port.layout
        self._strides = traced.stride() if is_as_traced else None

    def empty(self, stored_shape: Sequence[Any]) -> torch.Tensor:
        shape = [stored_shape[axis] for axis in self._inverse]
        if self._strides is None:
            return torch.empty_permuted(shape, self._layout.order, dtype=self._dtype, device="cpu")
        return torch.empty_strided(shape, self._strides, dtype=self._dtype, device="cpu")

    def adopt(self, array: object) -> torch.Tensor:
        """A tensor over Kiln's memory. `set_` makes it a base tensor, since autograd restricts views."""
        stored = torch.from_dlpack(array)
        tensor = (torch.view_as_complex(stored) if self._dtype.is_complex else stored).permute(self._inverse)
        return tensor.new_empty(0).set_(
            tensor.untyped_storage(), 0, tensor.shape, self._strides or tensor.stride()
        )
