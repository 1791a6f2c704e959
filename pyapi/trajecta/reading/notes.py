"""What a reading left out or changed. Notes go into reports, so they never quote a cell."""

from collections.abc import Iterable
from typing import Any

ZONE_DROPPED = "Kept the local time and dropped the time zone in"


def listed(items: Iterable[Any], most: int = 8) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


class Notes:
    """Sentences in the order they arose; columns that share a remark share a sentence."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, sentence: str) -> None:
        self._places[sentence] = []

    def rows(self, remark: str, rows: Iterable[int]) -> None:
        if numbers := list(rows):
            self.add(f"{remark}: {'rows' if numbers[1:] else 'row'} {listed(numbers)}.")

    def column(self, remark: str, name: str, detail: object = "") -> None:
        self._places.setdefault(remark, []).append(f"{name!r} ({detail})" if detail else repr(name))

    def sentences(self) -> list[str]:
        return [
            f"{remark}: {listed(places, 30)}." if places else remark
            for remark, places in self._places.items()
        ]
