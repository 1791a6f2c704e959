"""Progress bars for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@dataclass(frozen=True)
class Bar:
    """One running bar. Threads may share it."""

    advance: Callable[[float], None]
    extend: Callable[[float, str], None]  # more work to do, and why


@contextmanager
def progress_bar(label: str, total: float, show: bool | None) -> Iterator[Bar]:
    """Show a bar on standard error. With ``show=None``, only in a terminal or a notebook."""
    console = Console(stderr=True)
    interactive = sys.stderr.isatty() or console.is_jupyter
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=interactive,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = display.add_task(label, total=total)

    def extend(amount: float, reason: str) -> None:
        nonlocal total
        total += amount
        display.update(task, total=total, description=f"{label} ({reason})")
        if show and not interactive:  # a log file gets lines in place of a moving bar
            console.print(f"{label} ({reason})", markup=False, highlight=False)

    bar = Bar(lambda amount: display.advance(task, amount), extend)
    if interactive if show is None else show:
        with display:
            yield bar
            display.update(task, description=label, completed=total)
    else:
        yield bar
