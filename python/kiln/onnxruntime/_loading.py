"""From a model and a session's options to compiled code, and to what the session says of the model."""

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kiln import _core
from kiln._declared import Declared, declared_ports
from kiln._models import OnnxModel, Path, as_source, compile
from kiln._specializing import SpecializingModel
from kiln.onnxruntime import _errors
from kiln.onnxruntime._config import EXTERNAL_DATA_FOLDER, FORBID_THE_CPU
from kiln.onnxruntime._environment import shared_pool
from kiln.onnxruntime._options import Additions, SessionOptions
from kiln.onnxruntime._ports import ports_of
from kiln.onnxruntime._providers import CPU, Choice


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Loaded(NamedTuple):
    model: _core.Model | SpecializingModel
    ports: Declared
    metadata: ModelMetadata


def checked_source(model: OnnxModel) -> Path | bytes:
    source = as_source(model)
    if isinstance(source, bytes):
        if not source:
            raise _errors.InvalidArgument("the model is empty")
    elif not isinstance(source, str | os.PathLike):
        raise _errors.KilnTypeError(
            f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    elif os.fsdecode(source).endswith(".ort"):
        _errors.refuse(f"the ORT format of {os.fsdecode(source)}", "open the ONNX file that it was made from")
    return source


def load(
    source: Path | bytes, options: SessionOptions, choice: Choice, keywords: Mapping[str, Any]
) -> Loaded:
    """Compiles the model. `keywords` are those of `compile`, and prevail over `options`."""
    if options.optimized_model_filepath:
        _errors.refuse("optimized_model_filepath", "kiln.compile(model).save(path) keeps a compiled model")
    if choice.provider == CPU and options._added.config.get(FORBID_THE_CPU) == "1":
        raise _errors.Fail(f"the model would run on the CPU, which {FORBID_THE_CPU} forbids")
    stop = options._loading.stop
    try:
        if not stop.is_requested:
            return stop.call(lambda: _load(source, options, choice.target, keywords))
    except _core.Error as error:
        if not stop.is_requested:
            raise _errors.translated(error) from None
    raise _errors.ModelLoadCanceled("the session was not made, since its load cancellation flag is set")


def _load(source: Path | bytes, options: SessionOptions, target: str, keywords: Mapping[str, Any]) -> Loaded:
    metadata = _read_metadata(source)
    source = _with_additions(source, options._added)
    declared = declared_ports(source)

    names = {extent for port in declared.inputs for extent in port.shape or ()}
    dims = {name: size for name, size in options._added.sizes_by_name.items() if name in names}
    dims |= keywords.get("dims") or {}
    threads = options.intra_op_num_threads if options.use_per_session_threads else shared_pool.threads
    model = compile(source, target=target, **{"threads": max(threads, 0), **keywords, "dims": dims})
    return Loaded(model, ports_of(model, declared, dims, keywords.get("values") or ()), metadata)


def _read_metadata(source: Path | bytes) -> ModelMetadata:
    """This is the first look at the file, so what fails here is its encoding and not its graph."""
    try:
        return ModelMetadata(**_core.model_metadata(source))
    except _core.Error as error:
        if type(error) is not _core.Error:
            raise
        exists = isinstance(source, bytes) or os.path.exists(source)
        raise (_errors.InvalidProtobuf if exists else _errors.NoSuchFile)(*error.args) from None


def _with_additions(source: Path | bytes, added: Additions) -> Path | bytes:
    has_folder = isinstance(source, bytes) and EXTERNAL_DATA_FOLDER in added.config
    has_data = added.initializers or added.external_initializers or added.external_files
    if not (has_folder or has_data or added.sizes_by_denotation):
        return source
    if importlib.util.find_spec("onnx") is None:
        _errors.refuse("options that change the model, without the onnx package", "pip install onnx")
    from kiln.onnxruntime._editing import edited

    return edited(source, added)
