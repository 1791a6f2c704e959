"""The ``trajecta`` command. Each command imports what it needs, to keep ``--help`` quick."""

import atexit
import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from trajecta.errors import SettingError, TrajectaError

# Pretty tracebacks can print local variables, which hold patient data. Plain help skips rich.
app = typer.Typer(
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
)


FAILED, BAD_SETTINGS, NOT_CONVERGED, INTERRUPTED = 1, 2, 3, 130

Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder to write the results in.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the random numbers.")]
Jobs = Annotated[int, typer.Option(help="Threads to use, or -1 for one per core.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Send folds and imputations to this Dask scheduler."),
]
Read = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="How to read the data, such as date_order=dmy."),
]


class Engine(StrEnum):
    AUTO = auto()
    NATIVE = auto()
    MIXAK = auto()


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (TrajectaError, OSError) as error:
        _tell(f"Error: {' '.join(str(error).splitlines())}")
        raise typer.Exit(BAD_SETTINGS if isinstance(error, SettingError) else FAILED) from None
    except KeyboardInterrupt:
        _tell("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None


def _tell(line: str) -> None:
    typer.echo(line, err=True)


@contextmanager
def _stoppable() -> Iterator[None]:
    """`docker stop` and job schedulers send SIGTERM, which a container's first process ignores."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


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
    # Searching freshly imported libraries for garbage took a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@app.command()
@_errors_as_messages()
def init(
    data: Annotated[Path, typer.Argument(help="A table of visits.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="What to write.")] = Path(
        "analysis.toml"
    ),
    read: Read = None,
) -> None:
    """Write a commented analysis file from a table's columns."""
    from trajecta.batch.arguments import reading_options
    from trajecta.batch.starter import write_starter

    write_starter(data, reading_options(read or []), out)
    typer.echo(out)
    _tell(f"Check its guesses, and then: trajecta run {out} --out results")


@app.command()
@_errors_as_messages()
def run(
    file: Annotated[Path, typer.Argument(help="An analysis file, as `init` writes it.")],
    out: Out,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run just this analysis.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier results.")] = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
) -> None:
    """Run a file's analyses, or finish an interrupted run.

    Exits with 0 if all are done, 1 if any failed, 2 if the file is not valid, 3 if any did not
    converge, and 130 if interrupted.
    """
    from trajecta.batch.analysis_file import read_analysis_file
    from trajecta.batch.folder import REPORT
    from trajecta.batch.runner import Status, run_file
    from trajecta.inference.cluster import cluster

    analyses = read_analysis_file(file)
    with _stoppable(), cluster(scheduler):
        states = run_file(analyses, out, only=only or [], fresh=fresh, n_jobs=jobs, say=_tell)
    typer.echo(out / REPORT)
    for status, code in ((Status.FAILED, FAILED), (Status.NOT_CONVERGED, NOT_CONVERGED)):
        if status in states.values():
            raise typer.Exit(code)


@app.command()
@_errors_as_messages()
def forecast(
    model: Annotated[Path, typer.Argument(help="A saved model.")],
    data: Annotated[Path, typer.Argument(help="Visits so far, or a .toml file with their [data].")],
    at: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="Times to forecast, such as 24,36.")
    ] = None,
    ahead: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="Times after the last visit.")
    ] = None,
    level: Annotated[float, typer.Option(help="Probability of each interval.")] = 0.95,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy beside predictions. Default: the first column."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file. Default: print CSV."),
    ] = None,
    read: Read = None,
) -> None:
    """Apply a saved model to patients.

    With neither --at nor --ahead, it forecasts the rows that have no outcome yet.
    """
    from trajecta.batch import arguments
    from trajecta.batch.apply import apply_model
    from trajecta.batch.sources import files_in
    from trajecta.batch.writing import csv_bytes, write_table

    when = arguments.times(at or [], "--at"), arguments.times(ahead or [], "--ahead")
    source = arguments.source_at(data, read or [])
    source.require_fit_for_new_patients()
    inputs = [model, *(data.parent / file for file in files_in(source))]
    if out and out.resolve() in [path.resolve() for path in inputs]:
        raise SettingError(f"--out would replace {out}, which is an input. Name another file.")
    table = arguments.table_at(data, source)
    result, alerts = apply_model(model, table, *when, keep or [], level)
    for alert in alerts:
        _tell(f"Warning: {alert}")
    if out:
        write_table(result, out)
    typer.echo(out or csv_bytes(result), nl=bool(out))
    if not result.attrs.get("converged", True):
        _tell("Warning: the model did NOT converge. Do not report these forecasts.")
        raise typer.Exit(NOT_CONVERGED)


@app.command()
@_errors_as_messages()
def reproduce(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the papers.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The paper's own data, if you hold it.")
    ] = None,
    published: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The saved model that the paper builds on.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the table here, as CSV and HTML.")
    ] = None,
    read: Read = None,
    seed: Seed = 1,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
) -> None:
    """Set a paper's published figures beside ours."""
    from trajecta import papers

    if name is None:
        for key, paper in papers.PAPERS.items():
            typer.echo(f"{key}\n    {paper.title}")
            for option, need in (
                ("data", paper.data_needed),
                ("published", paper.published_needed),
            ):
                typer.echo(f"    --{option}: {need}\n" if need else "", nl=False)
        return

    from trajecta.batch.arguments import source_at, table_at
    from trajecta.batch.reproduction import print_rows, write_rows
    from trajecta.inference.cluster import cluster
    from trajecta.inference.storage import load

    table = table_at(data, source_at(data, read or [])) if data else None
    earlier = load(published) if published else None
    with _stoppable(), cluster(scheduler):
        rows = papers.reproduce(name, table, published=earlier, random_state=seed, n_jobs=jobs)
    print_rows(rows)
    if out:
        write_rows(rows, name, out)


@app.command()
@_errors_as_messages()
def demo(
    out: Out,
    engine: Annotated[Engine, typer.Option(help="What fits the model.")] = Engine.AUTO,
    seed: Seed = 1,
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
