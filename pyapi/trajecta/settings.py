"""Checks of the settings that many functions share."""

from numbers import Integral, Real
from typing import Any

from trajecta.errors import SettingError


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise SettingError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def require_jobs(n_jobs: int | None) -> None:
    if n_jobs == 0:
        raise SettingError("n_jobs must be a number of threads, or -1 for one per core.")
