"""The trace that `enable_profiling` asks for, in the JSON that Perfetto and Chrome's viewer read."""

import json
import os
import threading
import time
import weakref
from datetime import datetime
from typing import Any


class Profile:
    """Events of one session. The file is written by `end`, or else when the profile is freed."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin_ns = time.perf_counter_ns()
        self._events: list[dict[str, Any]] = []
        # Microseconds keep the files of sessions that are made together apart.
        self._path = f"{os.fspath(prefix)}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._write = weakref.finalize(self, _write, os.path.abspath(self._path), self._events)

    def record(self, name: str, start_ns: int) -> None:
        """Adds an event that began at this `time.perf_counter_ns()`, and ends now."""
        if self._write.alive:
            self._events.append(
                {
                    "cat": "Session",
                    "name": name,
                    "ph": "X",
                    "pid": os.getpid(),
                    "tid": threading.get_native_id(),
                    "ts": (start_ns - self._origin_ns) // 1000,
                    "dur": (time.perf_counter_ns() - start_ns) // 1000,
                    "args": {},
                }
            )

    def end(self) -> str:
        """The file's path, or "" if the profile has ended before."""
        if not self._write.alive:
            return ""
        self._write()
        return self._path


def _write(path: str, events: list[dict[str, Any]]) -> None:
    with open(path, "w") as file:
        json.dump(events, file)
