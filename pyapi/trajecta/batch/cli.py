"""The ``trajecta`` command. Each command imports what it needs, to keep ``--help`` quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from trajecta.errors import TrajectaError

# Pretty tracebacks can print local variables, which hold patient data. Plain help skips rich.
app = typer.Typer(
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
)


class Engine(StrEnum):
    AUTO = auto()
    NATIVE = auto()
    MIXAK = auto()


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (TrajectaError, OSError) as error:
        typer.echo(f"Error: {' '.join(str(error).splitlines())}", err=True)
        raise typer.Exit(1) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"trajecta {version('trajecta')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Model and forecast disease progression from patient visits."""


@app.command()
@_errors_as_messages()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder to write the results in.")],
    engine: Annotated[Engine, typer.Option(help="What fits the model.")] = Engine.AUTO,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the random numbers.")] = 1,
) -> None:
    """Fit and forecast the Mayo PBC cohort, and write a report."""
    from trajecta.batch.demo import run_demo

    for path in run_demo(out, engine=engine.value, random_state=seed):
        typer.echo(path)


@app.command()
@_errors_as_messages()
def doctor() -> None:
    """Say which engines work, and how to get the others."""
    from trajecta.batch.doctor import engine_report

    typer.echo(engine_report())


@app.command()
@_errors_as_messages()
def install_r() -> None:
    """Install the pinned versions of mixAK and mice."""
    from trajecta.batch.install_r import install_r_packages

    typer.echo(f"The R packages are ready. trajecta's own R library is {install_r_packages()}")
