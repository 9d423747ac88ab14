"""Decoders as ONNX Runtime GenAI's builder exports them, and the same weights for llama.cpp."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import snapshot_download
from onnx import TensorProto, helper

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench" / "language"
BLOCK = 32


def checkpoint() -> Path:
    files = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


def smollm2(precision: str) -> Path:
    folder = FOLDER / f"smollm2_{precision}"
    if not (folder / "genai_config.json").exists():
        builder = Path(importlib.util.find_spec("onnxruntime_genai").origin).parent / "models" / "builder.py"
        places = ["-i", checkpoint(), "-o", folder, "-c", FOLDER / "builder"]
        options = ["-p", precision, "-e", "cpu", "--extra_options", "prune_lm_head=true"]
        subprocess.run([sys.executable, builder, *places, *options], check=True, stdout=subprocess.DEVNULL)
    return folder / "model.onnx"


def smollm2_gguf(precision: str) -> Path:
    import gguf
    from safetensors.torch import load_file

    path = FOLDER / f"smollm2_{precision}.gguf"
    if path.exists():
        return path
    config = json.loads((checkpoint() / "config.json").read_text())
    writer = gguf.GGUFWriter(path.with_suffix(".part"), "llama")
    settings = {
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "block_count": "num_hidden_layers",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
        "rope_freq_base": "rope_theta",
        "vocab_size": "vocab_size",
    }
    for theirs, ours in settings.items():
        getattr(writer, f"add_{theirs}")(config[ours])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(checkpoint() / "model.safetensors").items():
        weights = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring elements, where the checkpoint turns one from each half of a head.
            weights = weights[np.arange(len(weights)).reshape(-1, 2, half).transpose(0, 2, 1).ravel()]
        kind = gguf.GGMLQuantizationType["Q4_0" if precision == "int4" and weights.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quants.quantize(weights, kind), raw_dtype=kind
        )
    for step in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        step()
    return path.with_suffix(".part").rename(path)


class RandomLlama:
    """The builder's int4 graph, with Llama-3.2-1B's shapes and random weights."""

    SIZE, INNER, HEADS, KEY_HEADS, WIDTH, LAYERS, WORDS, POSITIONS = 2048, 8192, 32, 8, 64, 16, 128256, 131072

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._graph = onnx.GraphProto(name="llama")

    def _constant(self, array: np.ndarray) -> str:
        name = f"w{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    def _node(self, kind: str, *inputs: str, more: tuple[str, ...] = (), **attributes: object) -> str:
        result = f"v{len(self._graph.node)}"
        domain = "" if onnx.defs.has(kind) or kind == "SimplifiedLayerNormalization" else "com.microsoft"
        self._graph.node.append(helper.make_node(kind, inputs, [result, *more], domain=domain, **attributes))
        return result

    def _weights(self, depth: int, columns: int) -> tuple[str, str]:
        codes = self._random.integers(0, 256, (columns, depth // BLOCK, BLOCK // 2), "uint8")
        scales = self._random.uniform(-0.3, 0.3, (columns, depth // BLOCK)) / depth**0.5
        return self._constant(codes), self._constant(scales.astype("float32"))

    def _product(self, x: str, depth: int, columns: int, weights: tuple[str, str] | None = None) -> str:
        operands = x, *(weights or self._weights(depth, columns))
        return self._node(
            "MatMulNBits", *operands, K=depth, N=columns, bits=4, block_size=BLOCK, accuracy_level=4
        )

    def _norm(self, x: str) -> str:
        return self._node("SimplifiedLayerNormalization", x, self._constant(np.ones(self.SIZE, "float32")))

    def _layer(self, x: str, number: int, shared: list[str]) -> str:
        past, present = (
            (f"{kind}.{number}.key", f"{kind}.{number}.value") for kind in ("past_key_values", "present")
        )
        for ports, names, length in (
            (self._graph.input, past, "past"),
            (self._graph.output, present, "total"),
        ):
            shape = ["batch", self.KEY_HEADS, length, self.WIDTH]
            ports.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names)
        packed = self._product(self._norm(x), self.SIZE, (self.HEADS + 2 * self.KEY_HEADS) * self.WIDTH)
        heads = {"num_heads": self.HEADS, "kv_num_heads": self.KEY_HEADS, "do_rotary": 1}
        mixed = self._node("GroupQueryAttention", packed, "", "", *past, *shared, more=present, **heads)
        x = self._node("Add", x, self._product(mixed, self.SIZE, self.SIZE))
        normed = self._norm(x)
        gate, up = (self._product(normed, self.SIZE, self.INNER) for _ in range(2))
        gated = self._node("Mul", self._node("Mul", gate, self._node("Sigmoid", gate)), up)
        return self._node("Add", x, self._product(gated, self.INNER, self.SIZE))

    def model(self) -> onnx.ModelProto:
        for name, length in (("input_ids", "new"), ("attention_mask", "total")):
            self._graph.input.append(
                helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
            )
        self._graph.output.append(
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1, self.WORDS])
        )
        one, second = self._constant(np.array([1])), self._constant(np.array(1))
        last = self._node("Sub", self._node("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self._node("Gather", self._node("Shape", "attention_mask"), second)
        angles = np.outer(np.arange(self.POSITIONS), 5e5 ** -np.linspace(0, 1, self.WIDTH // 2))
        shared = [self._node("Cast", length, to=TensorProto.INT32) for length in (last, total)]
        shared += [self._constant(turn(angles).astype("float32")) for turn in (np.cos, np.sin)]

        codes, scales = embedding = self._weights(self.SIZE, self.WORDS)
        table = self._node("Reshape", codes, self._constant(np.array([self.WORDS, -1])))
        x = self._node(
            "GatherBlockQuantized", table, "input_ids", scales, bits=4, block_size=BLOCK, quantize_axis=1
        )
        for number in range(self.LAYERS):
            x = self._layer(x, number, shared)
        x = self._node("Gather", self._norm(x), self._constant(np.array([-1])), axis=1)
        self._product(x, self.SIZE, self.WORDS, embedding)
        self._graph.node[-1].output[0] = "logits"
        opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)


def random_llama() -> Path:
    path = FOLDER / "llama_1b" / "model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(RandomLlama().model(), path, save_as_external_data=True, location="model.onnx.data")
    return path


def multiplied_bytes(path: Path) -> int:
    """Of the weights that every step reads, which leaves out the tables that it only looks rows up in."""
    graph = onnx.load(path, load_external_data=False).graph
    # A tied embedding reaches its product through a Transpose.
    read = {
        name for node in graph.node if node.op_type.startswith(("MatMul", "Transpose")) for name in node.input
    }
    return sum(
        int(np.prod(tensor.dims)) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read
    )
