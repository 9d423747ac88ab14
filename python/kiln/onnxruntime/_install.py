"""Taking the name `onnxruntime`, for the rest of the process."""

import importlib
import sys
from collections.abc import Iterator
from importlib import metadata
from os import PathLike
from typing import Any, NoReturn

from kiln import _core
from kiln.onnxruntime._environment import VERSION, get_build_info

_MODULES = [
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    "onnxruntime.capi.onnxruntime_pybind11_state",
]


def take_the_name() -> None:
    modules = {name: importlib.import_module(f"kiln.{name}") for name in _MODULES}
    holder = sys.modules.get("onnxruntime")
    if holder is modules["onnxruntime"]:
        return
    if holder is not None:
        raise _core.Error(
            "onnxruntime has been imported already, so what imported it would go on using it\n"
            "  hint: call kiln.onnxruntime.install() before importing the packages that use it"
        )
    sys.modules.update(modules)
    sys.meta_path.insert(0, _DistributionFinder())


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        fields = (
            f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\nSummary: {get_build_info()}\n"
        )
        return fields if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> NoReturn:
        raise FileNotFoundError(path)


class _DistributionFinder(metadata.DistributionFinder):
    """Some packages ask `importlib.metadata` for the version, and without one take it to be absent."""

    def find_spec(self, *_: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if context is not None and context.name == "onnxruntime":
            yield _Distribution()
