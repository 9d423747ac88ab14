"""Times several functions fairly. A shared machine's speed drifts, so they take turns."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 9
# Slow models stop early, once they have had the fewest rounds and used this much time.
FEWEST_ROUNDS = 7
ENOUGH_SECONDS = 6
TURN_SECONDS = 0.08
# Long enough for an engine's spinning threads to fall asleep before the next one's turn.
REST_SECONDS = 0.1

METHOD = (
    f"The engines take turns for {ROUNDS} rounds; a slow model stops after {ENOUGH_SECONDS} s, once it has "
    f"had {FEWEST_ROUNDS}. In a turn an engine is called for {TURN_SECONDS} s, and its fastest call counts."
)

# The seconds that a call took, in each round.
Times = list[float]


def fastest_call(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def take_turns(
    calls: Mapping[str, Callable[[], object]], threads: int, between: Callable[[], None]
) -> dict[str, Times]:
    """`between` is called ahead of each round, while every engine is at rest."""
    times: dict[str, Times] = {name: [] for name in calls}
    rest = REST_SECONDS if threads > 1 else 0
    deadline = time.perf_counter() + ENOUGH_SECONDS
    time.sleep(rest)
    for done in range(ROUNDS):
        if done >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        between()
        for name, call in calls.items():
            times[name].append(fastest_call(call))
            time.sleep(rest)
    return times


def median_ratio(slower: Times, faster: Times) -> float:
    return statistics.median(a / b for a, b in zip(slower, faster, strict=True))
