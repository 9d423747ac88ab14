"""Measures how compile time grows when a network is ten times as deep."""

import os
import timeit
from dataclasses import dataclass

import numpy as np
import onnx
import results
from onnx import numpy_helper

import kiln


@dataclass
class Network:
    """A layer that is repeated. In its text `#` is its number, and it turns `x#` into `y#`."""

    shape: list[int]
    layers: int
    weights: dict[str, tuple[int, ...]]
    text: str

    def model(self, layers: int) -> onnx.ModelProto:
        body = "".join(self.text.replace("y#", f"x{i + 1}").replace("#", str(i)) for i in range(layers))
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["" : 20]>'
            f"deep (float{self.shape} x0) => (float{self.shape} x{layers}) {{ {body} }}"
        )
        rng = np.random.default_rng(0)
        model.graph.initializer.extend(
            numpy_helper.from_array(rng.uniform(0.1, 1, shape).astype("float32"), f"{name}{i}")
            for i in range(layers)
            for name, shape in self.weights.items()
        )
        return model


NETWORKS = {
    "Residual convolutions": Network(
        shape=[1, 32, 28, 28],
        layers=100,
        weights={"w": (32, 32, 3, 3), **dict.fromkeys(["scale", "shift", "mean", "variance"], (32,))},
        text="""
            c# = Conv <pads = [1, 1, 1, 1]> (x#, w#)
            n# = BatchNormalization (c#, scale#, shift#, mean#, variance#)
            s# = Add (n#, x#)
            y# = Relu (s#)
        """,
    ),
    "Transformer layers": Network(
        shape=[1, 32, 64],
        layers=24,
        weights={"scale": (64,), **dict.fromkeys(["wq", "wk", "wv", "up", "down"], (64, 64))},
        text="""
            n# = LayerNormalization (x#, scale#)
            q# = MatMul (n#, wq#)
            k# = MatMul (n#, wk#)
            v# = MatMul (n#, wv#)
            turned# = Transpose <perm = [0, 2, 1]> (k#)
            scores# = MatMul (q#, turned#)
            shares# = Softmax (scores#)
            mixed# = MatMul (shares#, v#)
            sum# = Add (mixed#, x#)
            m# = LayerNormalization (sum#, scale#)
            hidden# = MatMul (m#, up#)
            active# = Gelu (hidden#)
            change# = MatMul (active#, down#)
            y# = Add (change#, sum#)
        """,
    ),
}


def measure(model: onnx.ModelProto) -> dict[str, float]:
    """The better of two compiles."""
    data = model.SerializeToString()
    seconds = min(timeit.repeat(lambda: kiln.compile(data), number=1, repeat=2))
    return {"nodes": len(model.graph.node), "seconds": seconds}


def main() -> None:
    os.environ["KILN_CACHE"] = "off"
    for name, network in NETWORKS.items():
        shallow, deep = (measure(network.model(network.layers * times)) for times in (1, 10))
        results.write("depth", name, {"shallow": shallow, "deep": deep})
        print(
            f"{name}: {shallow['seconds']:.2f} s, and {deep['seconds']:.2f} s ten times as deep", flush=True
        )


if __name__ == "__main__":
    main()
