"""ONNX Runtime's execution providers, as Kiln's targets."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kiln import _core

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"
_TARGETS = {
    "CUDAExecutionProvider": "cuda",
    "AdrenoExecutionProvider": "adreno",
    "OpenCLExecutionProvider": "opencl",
    CPU: "cpu",
}


def _kind_of(target: str) -> str:
    return target.partition(":")[0]


def provider_of(target: str) -> str:
    return next(provider for provider, kind in _TARGETS.items() if kind == _kind_of(target))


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


def choose_target(providers: Sequence[Provider], target: str | None) -> str:
    """`target`, or else that of the first provider that is here. Warns of those that it passes over."""
    pairs = [(provider, {}) if isinstance(provider, str) else provider for provider in providers]
    names = [name for name, _ in pairs]
    if target:
        if names and _TARGETS.get(names[0]) != _kind_of(target):
            _warn(f"{names[0]} is not used, since target={target!r} takes the place of the providers")
        return target

    # Listing the devices starts their drivers, which those who ask only for the CPU are spared.
    available = [CPU] if set(names) <= {CPU} else get_available_providers()
    usable = [pair for pair in pairs or [(CPU, {})] if pair[0] in available]
    if not usable:
        raise _core.Error(f"none of the providers {names} is here, only {available}")
    chosen, options = usable[0]
    if unknown := {key: value for key, value in options.items() if (key, str(value)) != ("device_id", "0")}:
        raise _core.Error(f"{chosen} cannot take the options {unknown}; KILN_DEVICE chooses a device")
    for name in names:
        if name not in available:
            reason = "this machine has no device for it" if name in _TARGETS else "Kiln has no such provider"
            _warn(f"{name} is not used, since {reason}; the model runs on {chosen}")
    return _TARGETS[chosen]


def _warn(message: str) -> None:
    # Level 4 is the caller of InferenceSession.
    warnings.warn(message, stacklevel=4)
