"""What a file's path says of its subject, time and task."""

import re
from datetime import datetime
from pathlib import PurePath

from trajecta.errors import FileError
from trajecta.sensors.recordings.signals import TASKS

_WORDS = {
    "voice": "voice audio vowel phonation",
    "tapping": "tapping tap taps dexterity",
    "gait": "gait walk walking",
    "balance": "balance stand standing sway",
    "reaction": "reaction react",
}
_TASK_OF = {word: task for task, words in _WORDS.items() for word in words.split()}
# Their columns or sound could pass for a task's. mPower's countdown is the room before the vowel.
_NOT_MEASURED = {"gyro", "gyroscope", "magnetometer", "pedometer", "countdown"}
_HOPKINS = re.compile(
    r"(?i)HopkinsPD_(?P<test>[^_]+)_(?P<sensor>[^_]+)_(?P<user>.+)_[^_]*_(?P<time>\d{8}_\d{6})"
)
_HOPKINS_SENSOR = dict(zip(TASKS, ("audio", "tap", "accel", "accel", "react"), strict=True))
_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_ T/]?"
    r"(\d\d)[-_.:h]?(\d\d)(?:[-_.:]?(\d\d))?(?!\d)(?:[-_ ]?([AaPp])[Mm](?![A-Za-z]))?"
)
TASK_LIST = f"{', '.join(TASKS[:-1])} or {TASKS[-1]}"


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def task_named(name: str) -> str | None:
    """The one task that the words of a name point to."""
    words = _words(name)
    tasks = {_TASK_OF[word] for word in words if word in _TASK_OF}
    if tasks == {"gait"} and "rest" in words:  # mPower's name for standing after the walk
        return "balance"
    return tasks.pop() if len(tasks) == 1 and "tremor" not in words else None


def task_of(file: PurePath) -> str:
    if hopkins := _HOPKINS.match(file.name):
        task = task_named(hopkins["test"])
        if task is None:
            raise FileError(f"The test {hopkins['test']!r} is not {TASK_LIST}.")
        if hopkins["sensor"].lower() != _HOPKINS_SENSOR[task]:
            raise FileError(f"The {task} task does not use {hopkins['sensor']!r} files.")
        return task
    if other := _NOT_MEASURED.intersection(_words(file.stem)):
        raise FileError(f"No task uses {min(other)!r} files.")
    if task := task_named(file.stem) or _TASK_OF.get(file.parent.name.lower()):
        return task
    raise FileError(f"The name does not say which task it is. Put {TASK_LIST} in it.")


def subject_and_time(file: PurePath) -> tuple[str, datetime]:
    """From a HopkinsPD name, or else from a path that starts at the study's folder."""
    if hopkins := _HOPKINS.match(file.name):
        # The app counts hours from 1 to 24, and 24 is the first of the day.
        return hopkins["user"], _moment(hopkins["time"].replace("_24", "_00"))
    path = file.with_suffix("").as_posix()
    times = list(_TIME.finditer(path))
    *folders, prefix = path[: times[0].start() if times else 0].split("/")
    subject = "/".join(folder for folder in folders if folder.lower() not in _TASK_OF)
    # Only one word can be told from a description, such as accel_walking_outbound.
    words = [word for word in re.split("[_ ]", prefix) if word and word.lower() not in _TASK_OF]
    if not subject and len(words) == 1 and re.search(r"\d", words[0]):
        subject = words[0].strip("-.")
    if not subject:
        raise FileError(
            "The path does not give a subject, a date and a time of day. Lay files out like "
            "P01/2024-03-01_0830/gait.csv or P01_2024-03-01_0830_gait.csv, or list them in an "
            "index table."
        )
    return subject, _moment(times[-1][0])


def _moment(text: str) -> datetime:
    try:
        if not (match := _TIME.fullmatch(text)):
            raise ValueError
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        if half := match[7]:
            hour = hour % 12 + 12 * (half.lower() == "p")
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        raise FileError(f"{text!r} is not a time like 2024-03-01_0830. Rename it.") from None
