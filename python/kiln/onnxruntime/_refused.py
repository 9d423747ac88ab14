"""What Kiln leaves out, but lets applications import and name in annotations. Any use is an error."""

from typing import NoReturn

from kiln.onnxruntime._errors import refuse


class _Refused:
    _hint: str

    def __init__(self, *arguments: object, **keywords: object) -> None:
        self._refuse()

    @classmethod
    def _refuse(cls, *arguments: object, **keywords: object) -> NoReturn:
        refuse(cls.__name__, cls._hint)


class SparseTensor(_Refused):
    """Refused."""

    _hint = "use a dense array"
    sparse_coo_from_numpy = sparse_csr_from_numpy = vars(_Refused)["_refuse"]


class LoraAdapter(_Refused):
    """Refused."""

    _hint = "feed the adapter's weights to the run by name"


class AdapterFormat(LoraAdapter):
    """Refused."""

    read_adapter = vars(_Refused)["_refuse"]


class ModelCompiler(_Refused):
    """Refused."""

    _hint = "kiln.compile(model).save(path) keeps a compiled model"


class OrtEpDevice(_Refused):
    """Refused."""

    _hint = "kiln.devices() lists the devices, and get_available_providers() their providers"


def get_ep_devices() -> NoReturn:
    """Refused."""
    OrtEpDevice._refuse()


def register_execution_provider_library(name: str, path: str) -> NoReturn:
    """Refused."""
    refuse(f"libraries of providers, such as {path}", "get_available_providers() lists Kiln's own")


def unregister_execution_provider_library(name: str) -> NoReturn:
    """Refused."""
    refuse(f"libraries of providers, such as {name}", "get_available_providers() lists Kiln's own")
