"""Makes digits.onnx and samples.npz. Needs torch and onnxscript, and takes under a minute on one thread.

The digits are drawn here, as pen strokes that are bent, turned and blurred at random, so nothing is
downloaded.
"""

from pathlib import Path

import numpy
import onnx
import torch
from torch import nn

FOLDER = Path(__file__).parent
SIDE = 28


def arc(x, y, width, height, start, end):
    """Points along an ellipse. Angles are in degrees, and turn clockwise from three o'clock."""
    angles = numpy.radians(numpy.linspace(start, end, 9))
    return list(zip(x + width * numpy.cos(angles), y + height * numpy.sin(angles), strict=True))


# One stroke for each digit, in a square from -1 to 1 whose y points down.
STROKES = [
    arc(0, 0, 0.6, 1, 0, 360),
    [(-0.35, -0.6), (0.1, -1), (0.1, 1)],
    [*arc(0, -0.45, 0.55, 0.55, 190, 400), (-0.6, 1), (0.65, 1)],
    [*arc(0, -0.5, 0.5, 0.5, 210, 450), *arc(0, 0.5, 0.6, 0.5, 270, 510)],
    [(0.35, 1), (0.35, -1), (-0.7, 0.4), (0.7, 0.4)],
    [(0.55, -1), (-0.4, -1), *arc(0, 0.35, 0.6, 0.65, 225, 510)],
    [(0.4, -1), (-0.25, -0.5), *arc(0, 0.45, 0.55, 0.55, 180, -180)],
    [(-0.6, -1), (0.6, -1), (-0.2, 1)],
    [*arc(0, -0.53, 0.45, 0.47, 90, 450), *arc(0, 0.47, 0.58, 0.53, 270, 630)],
    [*arc(0, -0.45, 0.55, 0.55, 0, 360), (0.4, 0.5), (-0.1, 1)],
]


def draw(digit, random):
    stroke = numpy.array(STROKES[digit])
    stroke += 0.12 * numpy.sin(stroke[:, ::-1] * random.uniform(1, 3, 2) + random.uniform(0, 7, 2))
    slant = numpy.eye(2) + random.normal(0, 0.13, (2, 2))
    stroke = stroke @ slant * random.uniform(7, 10) + (SIDE - 1) / 2 + random.normal(0, 1.2, 2)

    # A pixel's ink falls off with its distance from the nearest segment.
    pixels = numpy.indices((SIDE, SIDE))[::-1].reshape(2, -1, 1)
    offset, direction = pixels - stroke[:-1].T[:, None], numpy.diff(stroke, axis=0).T[:, None]
    along = ((offset * direction).sum(0) / ((direction**2).sum(0) + 1e-9)).clip(0, 1)
    distance = numpy.sqrt(((offset - along * direction) ** 2).sum(0).min(1))
    ink = random.uniform(1.2, 2.2) - distance
    return (ink.clip(0, 1) + random.normal(0, 0.05, ink.shape)).clip(0, 1).reshape(1, SIDE, SIDE)


def make_examples(count, random):
    digits = numpy.arange(count) % 10
    images = numpy.stack([draw(digit, random) for digit in digits]).astype("float32")
    return torch.from_numpy(images), torch.from_numpy(digits)


def train(images, digits, prepare=lambda network: network):
    """`prepare` may be torch.compile."""
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 32), nn.ReLU(), nn.Linear(32, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)
    forward = prepare(network)
    for _ in range(4):
        for batch in torch.randperm(len(digits)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(images[batch]), digits[batch]).backward()
            optimizer.step()
    return nn.Sequential(network, nn.Softmax(dim=1)).eval()


def export(network, images):
    model = torch.onnx.export(
        network,
        (images,),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=[{0: "batch"}],
        opset_version=18,
        verbose=False,
    ).model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        part.ClearField("metadata_props")
    onnx.save(model, FOLDER / "digits.onnx")


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = numpy.random.default_rng(0)
    network = train(*make_examples(6000, random))

    images, digits = make_examples(1000, random)
    print(f"{(network(images).argmax(1) == digits).float().mean():.1%} right on {len(digits)} new drawings")
    export(network, images[:10])
    numpy.savez_compressed(FOLDER / "samples.npz", image=images[:10].numpy())


if __name__ == "__main__":
    main()
