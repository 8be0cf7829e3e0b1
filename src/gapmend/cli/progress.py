"""Telling the user why a command takes its time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Takes the share that is done. Shows only on a terminal, and only after a second."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    with tqdm(desc=label, total=1000, delay=1, leave=False, bar_format=layout) as bar:

        def show(share: float) -> None:
            bar.update(round(1000 * min(share, 1)) - bar.n)

        yield show


@contextmanager
def compilation_notice() -> Iterator[None]:
    """Say so, once, if a kernel is not yet in Numba's cache."""
    from numba.core import event

    class Notice(event.Listener):
        is_given = False

        def on_start(self, _: Any) -> None:
            if not self.is_given:
                click.echo("Compiling for this machine; later runs start faster.", err=True)
            self.is_given = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
