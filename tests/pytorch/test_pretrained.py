"""Published models agree with eager mode."""

import pytest
import torch
import transformers
from compiled import assert_close, check, strictly

import kiln

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("freeze", [False, True])
def test_resnet_50(freeze):
    import timm

    check(
        timm.create_model("resnet50.a1_in1k", pretrained=True).eval(),
        torch.randn(2, 3, 224, 224),
        freeze=freeze,
        tolerance=1e-4,
    )


@torch.no_grad()
def test_minilm_compiled_and_exported():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, encoder = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    texts = [
        ["A kiln fires clay.", "Short."],
        ["One", "And a much longer sentence, to pad the others.", "Three"],
    ]
    batches = [dict(tokenizer(batch, padding=True, return_tensors="pt")) for batch in texts]
    sizes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in batches[0]}
    model = kiln.compile(torch.export.export(encoder, (), batches[0], dynamic_shapes=sizes))
    fast = strictly(encoder)
    for batch in batches:
        expected = dict(encoder(**batch))
        assert_close(dict(fast(**batch)), expected, 1e-4)
        assert_close({name: torch.from_numpy(y) for name, y in model.run(batch).items()}, expected, 1e-4)


@pytest.mark.parametrize("cache", [None, "static"])
def test_smollm2_generates_the_same_text(cache):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A kiln is an oven that", return_tensors="pt")
    options = {
        "max_new_tokens": 24,
        "do_sample": False,
        "cache_implementation": cache,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    expected = model.generate(**prompt, **options)
    model.forward = strictly(model.forward, fullgraph=False)
    actual = model.generate(**prompt, **options)
    assert_close((actual.sequences, actual.logits), (expected.sequences, expected.logits), 1e-4)
