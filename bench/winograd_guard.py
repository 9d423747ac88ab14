"""How often Winograd's guard leaves a tile to the direct form, in each convolution of a model.

    python bench/winograd_guard.py MODEL.onnx INPUT.npy [INPUT.npy ...]

Each convolution is compiled alone, and given its input as ONNX Runtime computes it. Scaled by a huge power of
two, that input trips the guard in every tile and changes no digit. So a pixel was computed directly if all
its channels have the same bits both ways.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import kiln

HUGE = np.float32(2.0**80)


def alone(model: onnx.ModelProto, node: onnx.NodeProto, shape: tuple[int, ...]) -> kiln.Model:
    """The node without its bias, on a channels-last image."""
    conv = helper.make_node("Conv", ["image", node.input[1]], ["y"])
    conv.attribute.extend(node.attribute)
    graph = helper.make_graph(
        [helper.make_node("Transpose", ["x"], ["image"], perm=[0, 3, 1, 2]), conv],
        "layer",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [tensor for tensor in model.graph.initializer if tensor.name == node.input[1]],
    )
    return kiln.compile(helper.make_model(graph, opset_imports=model.opset_import))


def share_of_direct_pixels(layer: kiln.Model, x: np.ndarray) -> float:
    usual, direct = layer.run({"x": x})["y"], layer.run({"x": x * HUGE})["y"] / HUGE
    return float(np.all(usual == direct, axis=1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+")
    args = parser.parse_args()

    model = onnx.load(args.model)
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    names = [node.input[0] for node in convs]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in set(names))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    runs = [session.run(names, {session.get_inputs()[0].name: np.load(path)}) for path in args.inputs]

    rows = []
    for node, *images in zip(convs, *runs, strict=True):
        images = [np.ascontiguousarray(image.transpose(0, 2, 3, 1)) for image in images]
        layer = alone(model, node, images[0].shape)
        if any("guarded-transform" in launch.rules for launch in layer.launches):
            rows.append([share_of_direct_pixels(layer, image) for image in images])
            print(*(f"{share:6.1%}" for share in rows[-1]), node.name, list(images[0].shape))
    print(*(f"{share:6.1%}" for share in np.mean(rows, axis=0)), f"the mean of {len(rows)} layers")


if __name__ == "__main__":
    main()
