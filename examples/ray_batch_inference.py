"""Batch inference on Ray Data: ray_batch_inference.py [ADDRESS].

Without an address, Ray starts on this machine. It needs `pip install 'ray[data]'`.
"""

import sys
from pathlib import Path

import numpy as np
import ray

import kiln

DIGITS = Path(__file__).parent / "digits"
BATCH = 100


class Classifier:
    """One for each worker. A model is pickled as its .kiln file, so no worker compiles it again."""

    def __init__(self, model: kiln.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        probabilities = self.model.run({"image": batch["image"]})["probabilities"]
        return {"label": batch["label"], "guess": probabilities.argmax(axis=1)}


def main(address: str | None = None) -> None:
    ray.init(address)
    # Ray gives each worker one core. If the machines differ, name a target that all have, such as
    # "cpu:arch=x86-64-v3".
    model = kiln.compile(DIGITS / "digits.onnx", dims={"batch": (1, BATCH)}, threads=1)

    # The samples are the digits 0 to 9, in order.
    images = np.load(DIGITS / "samples.npz")["image"]
    rows = ray.data.from_items(
        [{"image": images[i % 10], "label": i % 10} for i in range(1000)], override_num_blocks=4
    )
    results = rows.map_batches(
        Classifier,
        fn_constructor_args=(model,),
        batch_size=BATCH,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=2),
    ).take_all()
    print(f"{sum(row['guess'] == row['label'] for row in results)} of {len(results)} digits are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
