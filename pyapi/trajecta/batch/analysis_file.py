"""Read and check an analysis file. Nothing in it is evaluated."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from trajecta.batch.analyses import TYPES, module_of
from trajecta.batch.folder import RESERVED_NAMES
from trajecta.batch.schema import Place, checked, require_known
from trajecta.batch.sources import Source, Steps, files_in
from trajecta.errors import SettingError

_SEED = Annotated[int, Field(ge=0)]
_SHARED = {"seed": _SEED, "data": Source}
_OF_FILE = _SHARED | {"title": str, "subject": str, "time": str, "analysis": list[dict[str, Any]]}
_OF_ANALYSIS = _SHARED | {"name": str, "type": str, "title": str, "steps": Steps}
_NAME = r"\w([\w .-]{0,60}\w)?"  # it names a folder


@dataclass(frozen=True)
class Analysis:
    name: str
    kind: str
    title: str
    seed: int
    source: Source | None
    steps: Steps  # its own, after the source's
    settings: dict[str, Any]
    written: dict[str, Any]  # all in the file that bears on its results, as written

    @property
    def files(self) -> list[str]:
        return list(files_in([self.source, self.steps, self.settings]))


@dataclass(frozen=True)
class AnalysisFile:
    path: Path
    title: str
    subject: str | None
    time: str | None
    analyses: list[Analysis]


def read_toml(path: Path) -> tuple[dict[str, Any], Place]:
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text. Save the analysis file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and paths with "
            "backslashes in single ones. `trajecta init DATA` writes a file to start from."
        ) from None
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    names = {key: value for key, value in written.items() if key in ("subject", "time")}
    return written, Place(path.name, names)


def read_analysis_file(path: Path) -> AnalysisFile:
    """Raises SettingError, with a message for each analysis that has a fault."""
    written, top = read_toml(path)
    if not isinstance(entries := written.get("analysis"), list) or not entries:
        raise SettingError(f"{path} has no analysis. Start each one with the line [[analysis]].")
    shared = checked(written, [], top, _OF_FILE)

    analyses: list[Analysis] = []
    faults = []
    for number, entry in enumerate(entries, 1):
        place = top / f"analysis {entry.get('name', number)!r}"
        try:
            analysis = _analysis(entry, shared, written, place)
            if analysis.name.casefold() in {other.name.casefold() for other in analyses}:
                raise place.error(
                    f"Another is named {analysis.name!r} too. Give each its own name."
                )
            analyses.append(analysis)
        except SettingError as error:
            faults.append(str(error))
    if faults:
        raise SettingError(" ".join(faults))
    title = shared.get("title", path.stem)
    return AnalysisFile(path, title, shared.get("subject"), shared.get("time"), analyses)


def _analysis(
    entry: dict[str, Any], shared: dict[str, Any], file: dict[str, Any], place: Place
) -> Analysis:
    require_known(kind := entry.get("type", ""), TYPES, "type", place)
    module = module_of(kind)
    settings = checked(entry, [*module.TAKERS, module.run], place, _OF_ANALYSIS)
    own = {key: settings.pop(key) for key in _OF_ANALYSIS if key in settings}
    name, source = own.get("name", kind), own.get("data", shared.get("data"))
    if not re.fullmatch(_NAME, name) or name.casefold() in RESERVED_NAMES:
        raise place.error(f"{name!r} cannot name its folder. Use letters, digits, - and _.")
    if source is None and getattr(module, "NEEDS_DATA", True):
        raise place.error('It has no data. Add a [data] section with file = "visits.csv".')
    seed = own.get("seed", shared.get("seed", 1))
    written = {**place.defaults, "data": file.get("data"), **entry, "seed": seed}
    steps = own.get("steps", Steps())
    return Analysis(name, kind, own.get("title", name), seed, source, steps, settings, written)
