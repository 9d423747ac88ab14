"""Compiles an ONNX model with a pooling rule of one's own, ahead of the built-in rules."""

from pathlib import Path

import numpy as np

import kiln

DIGITS = Path(__file__).parent / "digits"


def pool_in_registers(s: kiln.Schedule, block: kiln.Block, target: kiln.TargetInfo) -> bool:
    """Reduces each window in one vector register of channels, and shares the rows among threads."""
    pool = s.describe(block)
    # A depthwise convolution is a window too, but it reads a filter as well.
    if pool.pattern != "window" or len(pool.reads) != 1:
        return False

    # Inlined, padding is a condition on each read instead of a copy of the image.
    for padding in s.get_producers(block):
        s.compute_inline(padding)

    # Images are channels-last by now, so the last spatial loop is the contiguous one.
    loops = s.get_loops(block)
    window = [loop for loop in loops if s.describe(loop).is_reduction]
    *pixel, channel = [loop for loop in loops if loop not in window]
    lanes = target.vector_bytes // pool.writes[0].dtype.itemsize
    vector, lane = s.split(channel, [None, lanes], tail="peel")
    s.reorder(vector, *window, lane)
    s.vectorize(lane)

    # A finished vector is stored once: by the epilogue if there is one, and by a copy if not.
    for store in s.get_consumers(block) or [s.cache_write(block)]:
        s.reverse_compute_at(store, vector)
        s.vectorize(s.get_loops(store)[-1])

    if rows := pixel[:-1]:
        s.parallel(s.fuse(*rows))
    return True


def main():
    path = DIGITS / "digits.onnx"
    feeds = {"image": np.load(DIGITS / "samples.npz")["image"]}
    custom = kiln.compile(path, rules=[pool_in_registers]).run(feeds)
    built_in = kiln.compile(path).run(feeds)
    np.testing.assert_allclose(custom["probabilities"], built_in["probabilities"], atol=1e-6)

    # A trace has a paragraph for each kernel, which starts with the rules that scheduled it.
    for kernel in kiln.emit(path, "trace", rules=[pool_in_registers]).split("\n\n"):
        if pool_in_registers.__name__ in kernel:
            print(kernel, end="\n\n")
    print("The results match those of the built-in rules.")


if __name__ == "__main__":
    main()
