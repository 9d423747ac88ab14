"""The back end of torch.compile. AOTAutograd gives it functional ATen graphs, forward and backward."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

import kiln
from kiln.pytorch._decompositions import decompositions
from kiln.pytorch._host import Boundary, HostProgram
from kiln.pytorch._in_place import write_in_place
from kiln.pytorch._layouts import saved_layouts
from kiln.pytorch._placement import lacking_in
from kiln.pytorch._segment import Options
from kiln.pytorch._table import ROWS
from kiln.pytorch._translator import Refusal, list_lacking
from kiln.pytorch._unused import UnusedResults


class FallbackWarning(UserWarning):
    """Some operators run in PyTorch, between Kiln's kernels."""


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="kiln")` calls for each graph. `options` are the fields of `Options`."""
    # The mode "reduce-overhead" asks for CUDA graphs, which Kiln uses anyway.
    if mode not in (None, "reduce-overhead"):
        raise kiln.ArgumentError(f"the mode '{mode}' is Inductor's\n  hint: leave it out")
    compilation = _Compilation(_parse(options or {}))
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=compilation.inference,
        fw_compiler=compilation.forward,
        bw_compiler=compilation.backward,
        partition_fn=compilation.partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compilation.unused.watch(compiled)


def _parse(given: Mapping[str, Any]) -> Options:
    types = {field.name: field.type for field in dataclasses.fields(Options)}
    for name, value in given.items():
        if name not in types:
            raise kiln.ArgumentError(f"'{name}' is not an option of Kiln's; choose from {', '.join(types)}")
        is_switch = types[name] is bool
        if not isinstance(value, bool if is_switch else str | os.PathLike):
            wanted = "True or False" if is_switch else "text"
            raise kiln.ArgumentError(f"the option '{name}' must be {wanted}, not {value!r}")
    return Options(**given)


def _fix_windows(graph: torch.fx.Graph) -> None:
    """Makes the windows of convolutions and pools concrete, since a kernel is compiled for one window.
    Taking the `int` of a symbolic number makes Dynamo guard it, and compile again when it changes."""
    for node in graph.nodes:
        has_window = any(family in str(node.target) for family in ("aten.convolution", "_pool"))
        if has_window and node.target in ROWS:
            for parameter, given in zip(node.target._schema.arguments, node.args, strict=False):
                if parameter.name in ("kernel_size", "stride", "padding", "dilation", "groups"):
                    torch.fx.map_arg(given, lambda number: int(number.meta["val"]))


class _Compilation:
    """The callbacks that AOTAutograd makes for one of Dynamo's graphs, and what they share."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.unused = UnusedResults()
        self._saved = Boundary()
        self._reported: set[str] = set()
        self._lacking_in_backward: list[str] = []

    def inference(self, module: GraphModule, _: Sequence[Any]) -> Any:
        # These are the parameters and the buffers.
        static = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        placeholders = module.graph.find_nodes(op="placeholder")
        weights = {placeholders[position].name for position in static} if self._options.freeze else set()
        _fix_windows(module.graph)
        write_in_place(module.graph)
        return make_boxed_func(self._compile(module, Boundary(weights=weights)))

    def partition(self, joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
        _fix_windows(joint.graph)
        self.unused.find_tangents(joint.graph)
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
        self._saved = Boundary(layouts=saved_layouts(forward.graph, options["num_fwd_outputs"]))
        # The backward graph is compiled when it first runs, and one warning serves both.
        self._lacking_in_backward = [] if self._options.strict else list(lacking_in(backward.graph).values())
        return forward, backward

    def forward(self, module: GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(self._compile(module, self._saved))

    def backward(self, module: GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(
            self.unused.specialize(module, lambda graph: self._compile(graph, self._saved))
        )

    def _compile(self, module: GraphModule, boundary: Boundary) -> Callable[..., Any]:
        """Only translating a node shows that Kiln refuses its arguments. It is then left to PyTorch, and the
        nodes are placed anew."""
        lacking = lacking_in(module.graph)
        while True:
            try:
                program = HostProgram(module, set(lacking), boundary, self._options)
                break
            except Refusal as refusal:
                assert refusal.node not in lacking
                lacking[refusal.node] = str(refusal)
        self._report([*lacking.values(), *self._lacking_in_backward])
        return program.compile()

    def _report(self, lacking: Iterable[str]) -> None:
        names = set(lacking) - self._reported
        self._reported |= names
        if names and self._options.strict:
            raise kiln.UnsupportedError(
                f"Kiln lacks {list_lacking(names)}\n"
                "  hint: without the option 'strict', PyTorch runs what Kiln lacks"
            )
        if names:
            warnings.warn(
                f"PyTorch runs these operators, which Kiln lacks: {list_lacking(names)}",
                FallbackWarning,
                stacklevel=2,
            )
