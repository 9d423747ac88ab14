"""What the compiler makes of a model, read from the text that it emits."""

import re
from dataclasses import dataclass

from graphs import OPSET, Graph

import kiln


@dataclass
class Launch:
    kernel: str
    # The name and the shape of each tensor that it reads.
    arguments: list
    # The nodes that it computes, without their numbers: "conv", "relu".
    operators: list
    stages: list

    def shape_of(self, name):
        return dict(self.arguments)[name]


def emit(stage, *outputs, opset=OPSET, **options):
    return kiln.emit(Graph(*outputs, opset=opset).model, stage, **options)


def launches(*outputs, **options):
    """The model's launches in order."""
    launch = r"^(?:.*, else )?(\w+)\((.*)\)  # (.*)\n((?:  .*\n)+)"
    found = re.findall(launch, emit("graph", *outputs, **options), re.M)
    return [
        Launch(kernel, _arguments(arguments), re.findall(r"([a-z]+)\d+", nodes), stages.strip().split("\n  "))
        for kernel, arguments, nodes, stages in found
    ]


def operators(*outputs, **options):
    """For each launch, the nodes that it computes, as in "conv relu"."""
    return [" ".join(launch.operators) for launch in launches(*outputs, **options)]


def rules(*outputs, **options):
    """For each kernel, the rules that scheduled it, as in "matmul, injective"."""
    return re.findall(r"^# \w+: (.*)$", emit("trace", *outputs, **options), re.M)


def _arguments(text):
    return [
        (name, [int(extent) if extent.isdigit() else extent for extent in shape.split(", ") if extent])
        for name, shape in re.findall(r"(\S+): \w+\[(.*?)\]", text)
    ]
