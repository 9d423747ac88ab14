"""Kiln compiles ONNX models, and kernels of your own, to native code, and runs them.

>>> model = kiln.compile("bert.onnx", dims={"batch": 1, "seq": (1, 512)})
>>> outputs = model.run({"input_ids": ids, "attention_mask": mask})
>>> model.save("bert.kiln")

A kernel is written with `placeholder` and `compute`, shaped by a `Schedule`, and compiled by `build`. A whole
model, with its weights, is made with a `GraphBuilder`.
"""

import importlib
from types import ModuleType

from kiln import ops
from kiln._core import (
    Argument,
    Block,
    BlockInfo,
    Device,
    DotInstruction,
    Error,
    Expr,
    GraphBuilder,
    InternalError,
    Launch,
    Loop,
    LoopInfo,
    Memory,
    Model,
    Port,
    Schedule,
    ScheduleError,
    TargetInfo,
    Tensor,
    UnsupportedError,
    __version__,
    abs,
    argmax,
    argmin,
    cast,
    ceil,
    ceil_div,
    constant,
    cos,
    describe_target,
    devices,
    dim,
    erf,
    exp,
    floor,
    if_then_else,
    log,
    max,
    maximum,
    min,
    minimum,
    placeholder,
    pow,
    prod,
    reduce_axis,
    register_intrinsic,
    round,
    select,
    sigmoid,
    sin,
    sqrt,
    sum,
    tanh,
    trunc_div,
    trunc_mod,
)
from kiln._models import Rule, build, compile, emit, load
from kiln._providers import get_available_providers
from kiln._session import GraphOptimizationLevel, InferenceSession, SessionOptions
from kiln._specializing import SpecializingModel
from kiln._tensors import compute, reduce
from kiln._tuning import TunedChoice, TuneReport, merge_tuning, tune

__all__ = [
    "Argument",
    "Block",
    "BlockInfo",
    "Device",
    "DotInstruction",
    "Error",
    "Expr",
    "GraphBuilder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "Launch",
    "Loop",
    "LoopInfo",
    "Memory",
    "Model",
    "Port",
    "Rule",
    "Schedule",
    "ScheduleError",
    "SessionOptions",
    "SpecializingModel",
    "TargetInfo",
    "Tensor",
    "TuneReport",
    "TunedChoice",
    "UnsupportedError",
    "__version__",
    "abs",
    "argmax",
    "argmin",
    "build",
    "cast",
    "ceil",
    "ceil_div",
    "compile",
    "compute",
    "constant",
    "cos",
    "describe_target",
    "devices",
    "dim",
    "emit",
    "erf",
    "exp",
    "floor",
    "get_available_providers",
    "if_then_else",
    "load",
    "log",
    "max",
    "maximum",
    "merge_tuning",
    "min",
    "minimum",
    "ops",
    "placeholder",
    "pow",
    "prod",
    "reduce",
    "reduce_axis",
    "register_intrinsic",
    "round",
    "select",
    "sigmoid",
    "sin",
    "sqrt",
    "sum",
    "tanh",
    "trunc_div",
    "trunc_mod",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    # It imports onnx, which nothing else needs.
    if name == "backend":
        return importlib.import_module("kiln.backend")
    raise AttributeError(f"module 'kiln' has no attribute '{name}'")
