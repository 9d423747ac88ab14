"""A trace says what a rule tried and was refused, and what went to images."""

import numpy as np
from graphs import Graph, data, op, weights

import kiln

PHONE = "adreno:max_image_width=512,max_image_height=512,max_threads=64,local_memory=1024"


def notes(text):
    return [line.removeprefix("#   ") for line in text.splitlines() if line.startswith("#   ")]


def mirrored_attention():
    """Its second product takes the rows from the last to the first, so the strips cannot be merged."""
    q = kiln.placeholder((64, 16), name="q")
    k = kiln.placeholder((16, 64), name="k")
    v = kiln.placeholder((64, 16), name="v")
    shares = kiln.ops.softmax(kiln.ops.matmul(q, k))
    step = kiln.reduce_axis(64)
    y = kiln.compute((64, 16), lambda i, j: kiln.sum(shares[63 - i, step] * v[step, j], step), "y")
    return kiln.Schedule([q, k, v], [shares, y])


def test_a_refusal_is_kept_although_another_rule_takes_the_block():
    text = kiln.emit(mirrored_attention(), "trace", target="cpu:l1=1024,l2=16384")
    assert "attention" not in text.splitlines()[0]
    assert any(note.startswith("refused: cannot merge") for note in notes(text))


def test_a_trace_replays_with_its_notes():
    def leaves_all(s, block, target):
        return False

    options = {"target": "cpu:l1=1024,l2=16384", "rules": [leaves_all]}
    text = kiln.emit(mirrored_attention(), "trace", **options)
    assert notes(text)
    replayed = mirrored_attention()
    replayed.replay(text)
    assert str(replayed) == kiln.emit(mirrored_attention(), "scheduled", **options)


def test_images_are_in_the_trace():
    y = op.MaxPool(op.Conv(data(1, 3, 8, 8), weights(8, 3, 1, 1)), kernel_shape=[2, 2])
    assert any(
        note.startswith("image: conv as [1, 2, 8, 8, 4]")
        for note in notes(kiln.emit(Graph(y).model, "trace", target=PHONE))
    )


def test_capabilities_have_names():
    cpu, phone, old, new = map(kiln.describe_target, ["cpu", PHONE, "cuda:arch=sm_75", "cuda:arch=sm_90"])
    assert [target.is_gpu for target in (cpu, phone, old, new)] == [False, True, True, True]
    assert [target.has_images for target in (cpu, phone, old, new)] == [False, True, False, False]
    assert (old.has_async_copies, new.has_async_copies) == (False, True)
    assert [dot.name for dot in new.dot_instructions] == ["mma", "mma_bf16", "mma_u8", "mma_s8"]
    [dot] = old.dot_instructions
    assert (dot.left, dot.sums, dot.rows, dot.columns, dot.depth, dot.threads) == (
        np.float16,
        np.float32,
        16,
        8,
        16,
        32,
    )
