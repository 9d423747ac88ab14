"""ONNX Runtime's execution providers, as Kiln's targets."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from kiln import _core
from kiln._warnings import warn
from kiln.onnxruntime._config import PROVIDER_OPTIONS
from kiln.onnxruntime._errors import KilnRuntimeError, KilnValueError, refuse

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_TARGETS = {
    CUDA: "cuda",
    "AdrenoExecutionProvider": "adreno",
    "OpenCLExecutionProvider": "opencl",
    CPU: "cpu",
}


def _kind_of(target: str) -> str:
    return target.partition(":")[0]


class Choice(NamedTuple):
    """Where a session runs, and the options that its provider was given."""

    target: str
    options: Mapping[str, str]

    @property
    def provider(self) -> str:
        return next(provider for provider, kind in _TARGETS.items() if kind == _kind_of(self.target))


def get_all_providers() -> list[str]:
    """The providers that Kiln has, whether or not this machine has their devices."""
    return list(_TARGETS)


def get_available_providers() -> list[str]:
    """The providers that this machine has a device for, the best first.

    Those that only stand in for a GPU come after the CPU: OpenCL on a CPU, and Adreno on anything else.
    """
    devices = _core.devices()
    kinds = {_kind_of(target) for device in devices for target in device.targets}
    # Of each kind, a model runs on the first device, and GPUs come first.
    gpus = [device for device in devices if device.number == 0 and device.is_gpu]
    suited = {"cpu", *(gpu.kind for gpu in gpus)}
    if any("adreno" in gpu.name.lower() for gpu in gpus):
        suited.add("adreno")
    available = [provider for provider, kind in _TARGETS.items() if kind in kinds]
    return sorted(available, key=lambda provider: _TARGETS[provider] not in suited)


def get_device() -> str:
    """Returns "GPU" if CUDA is among the available providers, and otherwise "CPU"."""
    return "GPU" if CUDA in get_available_providers() else "CPU"


def with_options(
    providers: Sequence[Provider] | None, options: Sequence[Mapping[str, Any]] | None
) -> list[Provider]:
    """Joins the two ways in which a session is given its providers' options."""
    if isinstance(providers, str):
        raise KilnValueError(f"the providers must be a list, such as [{providers!r}]")
    if not options:
        return list(providers or ())
    names = [name for name in providers or [CPU] if isinstance(name, str)]
    if len(names) != len(options) or len(names) != len(providers or [CPU]):
        raise KilnValueError(
            "with provider_options, the providers must be names, one for each dict of options"
        )
    return list(zip(names, options, strict=True))


def choose(providers: Sequence[Provider], target: str | None, may_fall_back: bool) -> Choice:
    """`target`, or else the first provider that is here, or else the CPU. Warns of those passed over."""
    pairs = [_as_pair(provider) for provider in providers]
    names = [name for name, _ in pairs]
    if target:
        if names and _TARGETS.get(names[0]) != _kind_of(target):
            warn(f"{names[0]} is not used, since target={target!r} takes the place of the providers")
            return Choice(target, {})
        return Choice(target, _checked(pairs[0][1] if pairs else {}))

    # Listing the devices starts their drivers, which those who ask only for the CPU are spared.
    available = [CPU] if set(names) <= {CPU} else get_available_providers()
    usable = [pair for pair in pairs if pair[0] in available]
    if pairs and not usable and not may_fall_back:
        raise KilnRuntimeError(f"none of the providers {names} is here, only {available}")
    chosen, options = usable[0] if usable else (CPU, {})
    for name in names:
        if name not in available:
            reason = "this machine has no device for it" if name in _TARGETS else "Kiln has no such provider"
            warn(f"{name} is not used, since {reason}; the model runs on {chosen}")
    return Choice(_TARGETS[chosen], _checked(options))


def _as_pair(provider: object) -> tuple[str, Mapping[str, Any]]:
    match provider:
        case str(name):
            return name, {}
        case (str(name), Mapping() as options):
            return name, options
    raise KilnValueError(f"a provider must be a name, or a name and a dict of options, not {provider!r}")


def _checked(options: Mapping[str, Any]) -> dict[str, str]:
    strings = {str(key): str(value) for key, value in options.items()}
    if strings.get("device_id", "0") != "0":
        refuse(f"the device_id {strings['device_id']}", "the variable KILN_DEVICE chooses a device")
    for key, value in strings.items():
        PROVIDER_OPTIONS.check(key, value)
    return strings
