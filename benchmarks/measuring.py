"""What all benchmarks share: a timer, and the row that they report."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: str
    theirs: str
    result: str
    target: str
    met: bool | None  # None where the figure is only reported


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs, all threads counted."""
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return min(spent)


@contextmanager
def on_one_core() -> Iterator[None]:
    """Processes that start in here stay on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def speed_up(work: str, peer: str, ours_s: float, theirs_s: float, target: float | None) -> Row:
    ratio = theirs_s / ours_s
    wanted, met = ("", None) if target is None else (f"{target:g}x", ratio >= target)
    return Row(work, peer, f"{ours_s:.3g} s", f"{theirs_s:.3g} s", f"{ratio:.3g}x", wanted, met)


def print_table(rows: Iterable[Row]) -> None:
    print("| Work | Peer or baseline | gapmend | Peer | Result | Target |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        target = row.target + (", missed" if row.met is False else "")
        cells = row.work, row.peer, row.ours, row.theirs, row.result, target
        print(f"| {' | '.join(cells)} |", flush=True)
