"""The options that change the model itself: added initializers, and sizes by denotation.

Only a session that has such options imports this module, which needs the onnx package.
"""

import os
from collections.abc import Iterator
from typing import Any

import onnx
from google.protobuf.message import EncodeError  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from kiln._models import Path
from kiln.onnxruntime._config import EXTERNAL_DATA_FOLDER
from kiln.onnxruntime._errors import Fail, InvalidArgument, refuse
from kiln.onnxruntime._options import Additions
from kiln.onnxruntime._values import describe


def edited(source: Path | bytes, added: Additions) -> bytes:
    """The model with those changes, and with all of its weights inside."""
    if isinstance(source, bytes):
        model, folder = onnx.load_model_from_string(source), added.config.get(EXTERNAL_DATA_FOLDER)
    else:
        model = onnx.load_model(source, "protobuf", load_external_data=False)
        folder = os.path.dirname(os.path.abspath(source))

    for port in model.graph.input:
        _fix_denoted_sizes(port, added.sizes_by_denotation)
    tensors = list(_initializers_of(model.graph))
    if unknown := added.external_initializers.keys() - {tensor.name for tensor in tensors}:
        raise Fail(f"data is added for the external initializers {sorted(unknown)}, which the model lacks")
    for tensor in tensors:
        if tensor.name in added.initializers:
            tensor.CopyFrom(numpy_helper.from_array(added.initializers[tensor.name], tensor.name))
        elif tensor.name in added.external_initializers:
            _fill_from_array(tensor, added.external_initializers[tensor.name])
        elif external_data_helper.uses_external_data(tensor):
            _fill_from_file(tensor, added.external_files)

    if folder is not None:
        try:
            onnx.load_external_data_for_model(model, folder)
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise Fail(f"cannot read the model's external data: {error}") from None
    try:
        encoded: bytes = model.SerializeToString()
    except (EncodeError, ValueError):
        refuse("options that change a model of over 2 GB", "save the model with those changes, and open that")
    return encoded


def _initializers_of(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _initializers_of(attribute.g)


def _fix_denoted_sizes(port: onnx.ValueInfoProto, sizes: dict[str, int]) -> None:
    for dimension in port.type.tensor_type.shape.dim:
        size = sizes.get(dimension.denotation.upper())
        if size is None:
            continue
        if dimension.HasField("dim_value") and dimension.dim_value not in (size, -1):
            raise InvalidArgument(
                f"input '{port.name}' fixes {dimension.denotation} at {dimension.dim_value}, not {size}"
            )
        dimension.dim_value = size


def _fill_from_array(tensor: onnx.TensorProto, array: NDArray[Any]) -> None:
    if not external_data_helper.uses_external_data(tensor):
        raise Fail(f"initializer '{tensor.name}' is not external\n  hint: add_initializer replaces it")
    given = numpy_helper.from_array(array, tensor.name)
    if (given.data_type, given.dims) != (tensor.data_type, tensor.dims):
        declared = f"{onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)}{list(tensor.dims)}"
        raise Fail(f"initializer '{tensor.name}' is {declared}, but is given {describe(array)}")
    tensor.CopyFrom(given)


def _fill_from_file(tensor: onnx.TensorProto, files: dict[str, NDArray[Any]]) -> None:
    """Does nothing unless the tensor's file is among those in memory."""
    place = external_data_helper.ExternalDataInfo(tensor)
    by_path = {os.path.normpath(name): contents for name, contents in files.items()}
    contents = by_path.get(os.path.normpath(place.location))
    if contents is None:
        return
    # The importer refuses data that falls short of the tensor's shape.
    tensor.raw_data = contents[place.offset :][: place.length].tobytes()
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
