"""Measures how soon, and in how much memory, a new process gets its first result.

Kiln starts from a saved file, and ONNX Runtime from the ONNX file. Both are in the page cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import numpy as np
import results
import selection

import kiln

OPEN = {
    "kiln": "model = kiln.load(path, threads=2); model.run(feeds)",
    "onnxruntime": "settings = onnxruntime.SessionOptions(); settings.intra_op_num_threads = 2;"
    "onnxruntime.InferenceSession(path, settings).run(None, feeds)",
}
# VmHWM, since the peak that getrusage gives is inherited from the parent.
FIRST_RESULT = """
import re, sys, time, numpy, {engine}
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
path, feeds = sys.argv[1], dict(numpy.load(sys.argv[2]))
before, start = peak(), time.perf_counter()
{open}
print([time.perf_counter() - start, peak() - before, peak()])
"""


def first_result(engine: str, path: Path, inputs: Path) -> dict[str, float]:
    """The better of two processes. The seconds and the added bytes leave out Python and its imports."""
    command = [sys.executable, "-c", FIRST_RESULT.format(engine=engine, open=OPEN[engine]), path, inputs]
    best = np.min([json.loads(subprocess.check_output(command)) for _ in range(2)], axis=0)
    return dict(zip(("seconds", "added_bytes", "peak_bytes"), best, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_names(parser, default=["common"])
    names = selection.expanded(parser.parse_args().names)
    os.environ["KILN_CACHE"] = "off"

    for name in names:
        path, _ = models.load(name)
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / "model.kiln"
            kiln.compile(path).save(saved)
            record = {
                engine: first_result(engine, file, path.with_suffix(".npz"))
                | {"file_bytes": file.stat().st_size}
                for engine, file in (("kiln", saved), ("onnxruntime", path))
            }
        results.write("startup", name, record)
        print(f"{name} from a saved file: {record['kiln']['seconds']:.2f} s", flush=True)


if __name__ == "__main__":
    main()
