"""Timing beside peers at matched accuracy. A workload is a function, marked `@workload`, that returns a `Race`."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

WORKLOADS: dict[str, tuple[Callable[..., "Race"], float]] = {}


def workload(name, target):
    """Register a function of `(scale, seed)`. `scale` multiplies its number of rows."""

    def register(function):
        WORKLOADS[name] = function, target
        return function

    return register


@dataclass
class Race:
    """Our call, and for each peer its calls from the loosest setting to the tightest.

    `objective` maps what a call returns to the number that it minimises. A peer counts at the first setting that comes
    within `slack` of our objective.
    """

    ours: Callable[[], Any]
    peers: dict[str, dict[str, Callable[[], Any]]]
    objective: Callable[[Any], float]
    slack: float = 1e-3
    extra: dict[str, str] = field(default_factory=dict)


def seconds(call):
    """Time one call, or a burst of them if it is very quick."""
    time.sleep(0.1)  # lets the threads of the last call stop spinning
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < 0.1:
        call()
        count += 1
    return (time.perf_counter() - start) / count


def run(race, repeats):
    """Return each entrant's best time, ours first. The calls that check accuracy are also the warm-up."""
    goal = race.objective(race.ours()) + race.slack
    entrants = {"priorfit": race.ours}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for peer, settings in race.peers.items():
            accurate = next((label for label, call in settings.items() if race.objective(call()) <= goal), None)
            if accurate is None:
                print(f"  ({peer} did not reach our objective at any setting)")
            else:
                entrants[f"{peer} {accurate}".strip()] = settings[accurate]
        rounds = [{name: seconds(call) for name, call in entrants.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in entrants}
