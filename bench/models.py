"""The benchmark's models: standard architectures with seeded random weights, so nothing is downloaded."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers

Example = tuple[torch.nn.Module, dict[str, torch.Tensor]]

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench"


class LastHiddenState(torch.nn.Module):
    """A transformers model as a function of positional inputs, with one output."""

    def __init__(self, model: torch.nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True))).last_hidden_state


class DecodingStep(torch.nn.Module):
    """A language model's logits for one more token, and its cache with that token's keys and values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.model(token, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def vision_model(name: str, side: int = 224, batch: int = 1, **options: bool | None) -> Example:
    model = torchvision.models.get_model(name, **options)
    # Without real statistics the activations fade to subnormals, which would time the wrong thing.
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
        norm.bias.fill_(1.0)
    if norms:
        model.train()(torch.randn(4, 3, side, side))
    # A wrong result would not show through a parameter that starts at or near zero.
    for parameter in model.parameters():
        if parameter.abs().max() < 1e-5:
            parameter.normal_(std=0.02)
    return model, {"image": torch.randn(batch, 3, side, side)}


def language_model(config: transformers.PretrainedConfig, length: int, batch: int = 1) -> Example:
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    inputs = {
        "input_ids": torch.randint(1000, (batch, length)),
        "attention_mask": torch.ones(batch, length, dtype=torch.int64),
    }
    return LastHiddenState(model, list(inputs)), inputs


def speech_encoder() -> Example:
    model = transformers.AutoModel.from_config(transformers.WhisperConfig(), attn_implementation="eager")
    inputs = {"input_features": torch.randn(1, 80, 3000)}
    return LastHiddenState(model.encoder, list(inputs)), inputs


def decoding_step(config: transformers.GPT2Config, past: int) -> Example:
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    shape = (1, config.n_head, past, config.n_embd // config.n_head)
    cache = {f"past_{i}": torch.randn(shape) for i in range(2 * config.n_layer)}
    return DecodingStep(model), {"token": torch.randint(1000, (1, 1)), **cache}


ROTARY_DECODER = transformers.LlamaConfig(
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=6,
    num_attention_heads=9,
    num_key_value_heads=3,
    use_cache=False,
)

MODELS: dict[str, Callable[[], Example]] = {
    "resnet18": lambda: vision_model("resnet18"),
    "resnet50": lambda: vision_model("resnet50"),
    "inception_v3": lambda: vision_model("inception_v3", 299, aux_logits=False, init_weights=False),
    "squeezenet": lambda: vision_model("squeezenet1_1"),
    "mobilenet_v2": lambda: vision_model("mobilenet_v2"),
    "efficientnet_b0": lambda: vision_model("efficientnet_b0"),
    "vit_b_32": lambda: vision_model("vit_b_32"),
    "minilm": lambda: language_model(
        transformers.BertConfig(hidden_size=384, intermediate_size=1536, num_hidden_layers=6), 128
    ),
    "bert_base": lambda: language_model(transformers.BertConfig(), 128),
    "distilgpt2": lambda: language_model(transformers.GPT2Config(n_layer=6, use_cache=False), 64),
    "whisper_encoder": speech_encoder,
}
OTHER_FAMILIES: dict[str, Callable[[], Example]] = {
    "shufflenet_v2": lambda: vision_model("shufflenet_v2_x1_0"),
    "convnext_tiny": lambda: vision_model("convnext_tiny"),
    "densenet121": lambda: vision_model("densenet121"),
    "swin_t": lambda: vision_model("swin_t"),
    "llama": lambda: language_model(ROTARY_DECODER, 96),
    "deeplab_v3": lambda: vision_model("deeplabv3_mobilenet_v3_large", 321, weights_backbone=None),
}
OTHER_WORKLOADS: dict[str, Callable[[], Example]] = {
    "resnet50_batch_8": lambda: vision_model("resnet50", batch=8),
    "bert_base_batch_8": lambda: language_model(transformers.BertConfig(), 128, batch=8),
    "distilgpt2_step": lambda: decoding_step(transformers.GPT2Config(n_layer=6), past=63),
}
ALL = MODELS | OTHER_FAMILIES | OTHER_WORKLOADS


def build(name: str) -> Example:
    """The same model and inputs every time."""
    torch.manual_seed(0)
    with torch.no_grad():
        model, inputs = ALL[name]()
    return model.eval(), inputs


def load(name: str) -> tuple[Path, dict[str, np.ndarray]]:
    """The model's ONNX file and its inputs. It is exported on first use."""
    path = FOLDER / f"{name}.onnx"
    inputs_path = path.with_suffix(".npz")
    if not inputs_path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        torch.backends.mha.set_fastpath_enabled(False)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model, inputs = build(name)
            arguments = tuple(inputs.values())
            torch.onnx.export(
                model, arguments, path, input_names=list(inputs), opset_version=17, dynamo=False
            )
        np.savez(inputs_path, **{key: value.numpy() for key, value in inputs.items()})
    return path, dict(np.load(inputs_path))
