"""Measures what open sizes cost the picture models, beside fixed ones. report.py prints the table."""

import functools
import time

import engines
import models
import results
from published_files import with_open_sizes
from reference import reference_of
from turns import median_ratio, take_turns

MODELS = ["resnet18", "resnet50", "inception_v3", "squeezenet", "mobilenet_v2", "efficientnet_b0"]
THREADS = 2


def measure(model: str) -> dict:
    fixed, feeds = models.load(model)
    reference = reference_of(fixed, feeds)
    calls, compiling = {}, {}
    for form, path in {"fixed": fixed, "open": with_open_sizes(model)}.items():
        start = time.perf_counter()
        calls[form] = functools.partial(engines.open_kiln(path, THREADS), feeds)
        compiling[form] = time.perf_counter() - start
        reference.check(calls[form](), f"kiln on {path.stem}")
    return {"seconds": take_turns(calls, THREADS, between=lambda: None), "compiling": compiling}


def main() -> None:
    for model in MODELS:
        record = measure(model)
        results.write("open_sizes", model, record)
        ratio = median_ratio(record["seconds"]["open"], record["seconds"]["fixed"])
        print(f"{model}: open sizes take {ratio:.2f} of the time", flush=True)


if __name__ == "__main__":
    main()
