"""Plays tuning's matches on a Ray cluster. Only the extension reads the bytes of its messages."""

import importlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from kiln import _core

try:
    ray: Any = importlib.import_module("ray")
except ImportError as error:
    raise _core.Error(
        f"tuning on a cluster needs Ray: {error}\n  hint: pip install 'kiln-compiler[ray]'"
    ) from error

# A machine whose cores are taken by other work joins when they come free.
SECONDS_FOR_THE_FIRST_MACHINE = 60


class Worker:
    """Holds one machine, or one CUDA device, and plays one match at a time on it."""

    def open(self, version: str, job: bytes, rules: Sequence[Any], count: Any) -> str | None:
        """Returns why the machine cannot take the job, or else None."""
        if version != _core.__version__:
            return f"it has Kiln {_core.__version__}, and not {version}"
        self._folder = tempfile.TemporaryDirectory(prefix="kiln-")
        try:
            self._seat = _core._Seat(job, self._folder.name, rules, count)
        except _core.Error as error:
            return str(error)
        return None

    def play(self, match: bytes) -> bytes:
        return self._seat.play(match)

    def close(self) -> None:
        if hasattr(self, "_folder"):
            self._folder.cleanup()
        ray.actor.exit_actor()


class Member(NamedTuple):
    name: str
    worker: Any


def _claims(target: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each worker, its machine's name, and what it takes of it: all that would disturb its timing."""
    from_node = importlib.import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy
    kind = target.partition(":")[0]
    for node in ray.nodes():
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        if not node["Alive"] or cpus == 0:
            continue
        name = f"{node['NodeManagerAddress']} (node {node['NodeID'][:8]})"
        place = {"scheduling_strategy": from_node(node["NodeID"], soft=False)}
        if kind == "cuda":
            yield from [(name, place | {"num_cpus": cpus // gpus, "num_gpus": 1}) for _ in range(gpus)]
        else:
            yield name, place | {"num_cpus": cpus, "num_gpus": 0 if kind == "cpu" else gpus}


def _last_line(error: Exception) -> str:
    """Ray puts a traceback ahead of the cause."""
    return str(error).strip().rpartition("\n")[2]


class Cluster:
    """The workers that match a target. One that is lost is left out, and another plays its match."""

    def __init__(self, address: str, target: str, warn: Callable[[str], None]) -> None:
        self._target = target
        self._warn = warn
        self._members: list[Member] = []
        self._joining: dict[Any, Member] = {}
        self._absences: list[str] = []
        # A program that is connected already stays so.
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise _core.Error(f"cannot connect to Ray at '{address}': {error}") from error

    def start(self, job: bytes, rules: Sequence[Any], count: Any) -> None:
        stored_job, remote_worker = ray.put(job), ray.remote(Worker)
        for name, claim in _claims(self._target):
            worker = remote_worker.options(**claim).remote()
            self._joining[worker.open.remote(_core.__version__, stored_job, rules, count)] = Member(
                name, worker
            )
        self._await_a_member()

    def __len__(self) -> int:
        self._admit(timeout=0)
        return len(self._members)

    def play(self, matches: Sequence[bytes]) -> list[bytes]:
        results: dict[int, bytes] = {}
        while waiting := [i for i in range(len(matches)) if i not in results]:
            pairs = list(zip(waiting, self._members, strict=False))
            promises = [member.worker.play.remote(matches[i]) for i, member in pairs]
            for (i, member), promise in zip(pairs, promises, strict=True):
                try:
                    results[i] = ray.get(promise)
                except ray.exceptions.RayError as error:
                    self._members.remove(member)
                    self._dismiss(member, _last_line(error))
                    self._warn(f"tuning goes on without the worker on {self._absences[-1]}")
            self._await_a_member()
        return [results[i] for i in range(len(matches))]

    def close(self) -> None:
        if farewells := [member.worker.close.remote() for member in self._members]:
            ray.wait(farewells, num_returns=len(farewells), timeout=2)
        for member in [*self._members, *self._joining.values()]:
            ray.kill(member.worker)
        if self._owns_connection:
            ray.shutdown()

    def _await_a_member(self) -> None:
        while not self._members:
            if not self._joining or not self._admit(timeout=SECONDS_FOR_THE_FIRST_MACHINE):
                busy = [f"{member.name}: other work has its cores" for member in self._joining.values()]
                reasons = "".join(f"\n  {reason}" for reason in self._absences + busy)
                raise _core.Error(f"no machine of the cluster can tune for {self._target}{reasons}")

    def _admit(self, timeout: float) -> bool:
        """Takes the answers of workers that were asked to join. Returns whether there was any."""
        answered = False
        while self._joining and (
            ready := ray.wait(list(self._joining), timeout=0 if answered else timeout)[0]
        ):
            answered = True
            member = self._joining.pop(ready[0])
            try:
                refusal = ray.get(ready[0])
            except ray.exceptions.RayError as error:
                refusal = _last_line(error)
                self._warn(f"tuning goes on without the worker on {member.name}: {refusal}")
            if refusal is None:
                self._members.append(member)
            else:
                self._dismiss(member, refusal)
        return answered

    def _dismiss(self, member: Member, reason: str) -> None:
        self._absences.append(f"{member.name}: {reason}")
        member.worker.close.remote()
