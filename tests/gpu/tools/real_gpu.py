"""`pytest --gpu`: the tests of CUDA alone, on this machine's driver and NVRTC instead of the emulator."""

import inspect

import emulator
import pytest

OTHER_TARGETS = ("cpu", "opencl", "adreno")


def runs_on_cuda(item: pytest.Function) -> bool:
    """A test's parameters say which target it is for. Without such a parameter, it must name CUDA itself."""
    if item.get_closest_marker("emulated"):
        return False
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    kinds = {value.partition(":")[0] for value in parameters if isinstance(value, str)}
    if kinds & {"cuda", *OTHER_TARGETS}:
        return "cuda" in kinds
    names = {*inspect.signature(item.function).parameters, *item.function.__code__.co_names}
    return item.path.parent.name == "cuda" or bool(names & {"cuda", "CUDA"})


def choose(config: pytest.Config, items: list[pytest.Function]) -> None:
    def is_chosen(item: pytest.Function) -> bool:
        return runs_on_cuda(item) if emulator.is_off else not item.get_closest_marker("real_gpu")

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)


def lacks_llvm(error: BaseException) -> bool:
    """The GPU bundle's Kiln cannot compile for a CPU, with which some tests compare."""
    return emulator.is_off and "built without LLVM" in str(error)
