"""Run an analysis file: resume what is done, and let no failure stop the rest."""

import platform
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from trajecta.batch import folder, report
from trajecta.batch.analyses import module_of
from trajecta.batch.analysis_file import Analysis, AnalysisFile
from trajecta.batch.job import Job
from trajecta.batch.outputs import with_alerts, write_results
from trajecta.batch.provenance import provenance, versions
from trajecta.batch.schema import Place, require_known
from trajecta.batch.sources import Loader, Steps, sha256
from trajecta.batch.writing import write_whole
from trajecta.errors import SettingError, TrajectaError
from trajecta.settings import require_jobs


class Status(StrEnum):
    DONE = "done"
    NOT_CONVERGED = "NOT CONVERGED"
    FAILED = "FAILED"
    NOT_RUN = "not run"


@dataclass
class _Batch:
    file: AnalysisFile
    out: Path
    loader: Loader
    say: Callable[[str], None]
    manifests: dict[str, dict[str, Any]] = field(default_factory=dict)  # of finished analyses
    reused: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)

    def status(self, name: str) -> Status:
        if name in self.manifests:
            return Status.DONE if self.manifests[name]["converged"] else Status.NOT_CONVERGED
        return Status.FAILED if name in self.errors else Status.NOT_RUN


def run_file(
    file: AnalysisFile,
    out: Path,
    *,
    only: Sequence[str] = (),
    fresh: bool = False,
    n_jobs: int = -1,
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Status]:
    """Return the status of each analysis that was asked for."""
    require_jobs(n_jobs)
    names = [analysis.name for analysis in file.analyses]
    for name in only:
        require_known(name, names, "analysis", Place("", {}))
    asked = [analysis for analysis in file.analyses if analysis.name in (only or names)]
    own = {(out / name).resolve() for name in names}
    for path in (file.path.parent / name for a in file.analyses for name in a.files):
        if out.resolve().is_relative_to(path.resolve()):
            raise SettingError(f"{out} lies within the input {path}. Write the results elsewhere.")
        if own.intersection(path.resolve().parents):
            raise SettingError(
                f"{path} is an input, in a folder that this run replaces. Move it out, or give the "
                "analysis that reads it the original data and the same steps."
            )
    batch = _Batch(file, out, Loader(file.path.parent, n_jobs), say)
    with folder.claimed(out, names):
        for analysis in file.analyses:
            _take_stock(batch, analysis, again=fresh and analysis in asked)
        _write_overview(batch)
        try:
            for number, analysis in enumerate(asked, 1):
                label = f"[{number}/{len(asked)}] {analysis.name}"
                if analysis.name not in batch.manifests and analysis.name not in batch.errors:
                    say(f"{label}: running")
                    _attempt(batch, analysis, partial(_run, batch, analysis, n_jobs))
                detail = " (reused: nothing has changed)" * (analysis.name in batch.reused)
                error = batch.errors.get(analysis.name)
                say(f"{label}: {batch.status(analysis.name)}{f'. {error}' if error else detail}")
        finally:
            _write_overview(batch)
    return {analysis.name: batch.status(analysis.name) for analysis in asked}


def _attempt(batch: _Batch, analysis: Analysis, work: Callable[[], None]) -> None:
    try:
        work()
    except (TrajectaError, OSError) as error:
        batch.errors[analysis.name] = str(error)
    except Exception:
        batch.errors[analysis.name] = f"An unexpected error:\n{traceback.format_exc()}"


def _take_stock(batch: _Batch, analysis: Analysis, again: bool) -> None:
    place = batch.out / analysis.name

    def look() -> None:
        # With an input missing, earlier results cannot be judged, and stay where they are.
        fingerprint = provenance(analysis, batch.loader)["fingerprint"]
        if not again and (manifest := folder.finished(place, fingerprint)):
            batch.manifests[analysis.name] = manifest
            batch.reused.add(analysis.name)
        else:
            folder.set_aside(place)

    _attempt(batch, analysis, look)


def _run(batch: _Batch, analysis: Analysis, n_jobs: int) -> None:
    loader, started = batch.loader, _now()
    file, source = batch.file, analysis.source
    table = loader.load(source) if source else pd.DataFrame()
    table = loader.shape(table, analysis.steps, repr(analysis.name))
    if source:
        source = replace(source, steps=Steps(source.steps.each + analysis.steps.each))
    job = Job(
        table, loader.load, file.subject, file.time, analysis.seed, n_jobs, file.path.parent, source
    )
    results, alerts = with_alerts(partial(module_of(analysis.kind).run, **analysis.settings), job)
    for alert in alerts:
        batch.say(f"Warning: {alert}")
    with folder.filling(batch.out / analysis.name) as place:
        paths = write_results(place, analysis.title, job, results, alerts)
        manifest = provenance(analysis, loader) | {
            "engines": results.engines,
            "converged": results.converged,
            "warnings": alerts,
            "platform": platform.platform(),
            "started": started,
            "finished": _now(),
            "outputs": {path.name: sha256(path) for path in paths},
        }
        folder.write_manifest(place, manifest)
    batch.manifests[analysis.name] = manifest


def _write_overview(batch: _Batch) -> None:
    analyses, out = batch.file.analyses, batch.out
    records = {
        a.name: {"status": batch.status(a.name), "reused": a.name in batch.reused}
        | batch.manifests.get(a.name, {"settings": a.written})
        for a in analyses
    }
    hidden = ("versions", "trajecta_manifest")
    records = {n: {k: v for k, v in r.items() if k not in hidden} for n, r in records.items()}
    summary = {"analysis_file": batch.file.path.name, "written": _now(), "versions": versions()}
    folder.write_manifest(out, summary | {"analyses": records})

    # Messages quote cells of the data, so they stay out of the report and the manifest.
    if batch.errors:
        messages = "".join(f"{name}: {text}\n\n" for name, text in batch.errors.items())
        write_whole(out / folder.ERRORS, messages.encode())
    else:
        (out / folder.ERRORS).unlink(missing_ok=True)
    advice = {
        Status.FAILED: f"failed. {folder.ERRORS} says why.",
        Status.NOT_CONVERGED: "did NOT converge. Do not report its results.",
        Status.NOT_RUN: "has not been run. Run the file again to finish it.",
    }
    states = [batch.status(a.name) for a in analyses]
    alerts = [f"{a.name} {advice[s]}" for a, s in zip(analyses, states, strict=True) if s in advice]
    alerts += [
        f"The folder {place.name} is from an analysis that is not in {batch.file.path.name}. Its "
        "results may be out of date."
        for place in sorted(out.iterdir())
        if place.name not in records and "fingerprint" in (folder.read_manifest(place) or {})
    ]
    overview = pd.DataFrame(
        {"type": [a.kind for a in analyses], "status": states},
        pd.Index([a.name for a in analyses], name="analysis"),
    )
    pages = [
        (a.title, (out / a.name / folder.REPORT).read_text(encoding="utf-8"))
        for a in analyses
        if a.name in batch.manifests
    ]
    lead = (
        f"From {batch.file.path.name}, by trajecta {versions()['trajecta']}. {folder.MANIFEST} "
        "records the inputs' hashes, the settings and the versions."
    )
    page = report.gather(batch.file.title, lead, alerts, report.table(overview), pages)
    write_whole(out / folder.REPORT, page.encode())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
