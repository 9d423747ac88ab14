"""Compiles a small convolutional network, and has it read ten drawings of digits."""

import statistics
import time
import timeit
from pathlib import Path

import numpy

import kiln

FOLDER = Path(__file__).parent
BRAILLE_BLANK = 0x2800
BRAILLE_DOTS = numpy.array([[1, 8], [2, 16], [4, 32], [64, 128]])


def print_drawings(images):
    """Side by side, as Braille patterns of 4 x 2 pixels each."""
    ink = numpy.concatenate(images[:, 0], axis=1) > 0.5
    cells = ink.reshape(len(ink) // 4, 4, -1, 2).swapaxes(1, 2)
    for row in (cells * BRAILLE_DOTS).sum(axis=(2, 3)):
        print("".join(chr(BRAILLE_BLANK + dots) for dots in row))


def main():
    start = time.perf_counter()
    model = kiln.compile(FOLDER / "digits.onnx", dims={"batch": 1})
    print(f"Compiled digits.onnx for {model.target} in {time.perf_counter() - start:.2f} s\n")

    images = numpy.load(FOLDER / "samples.npz")["image"]
    for group in numpy.split(images, 2):
        print_drawings(group)
        results = [model.run({"image": image[None]})["probabilities"][0] for image in group]
        print("".join(f"{result.argmax()} ({result.max():.0%})".center(14) for result in results), "\n")

    feeds = {"image": images[:1]}
    latency = statistics.median(timeit.repeat(lambda: model.run(feeds), number=1, repeat=2000))
    print(f"Latency: {latency * 1e6:.0f} us a drawing (the median of 2000 runs; threads: {model.threads})")


if __name__ == "__main__":
    main()
