"""Audio files."""

import re
from pathlib import Path

import numpy as np
import soundfile

from trajecta.errors import FileError
from trajecta.sensors.recordings.signals import MAX_SECONDS, Sound

SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff", ".caf", ".raw", ".m4a")
HOPKINS_RATE = 44_100
_STREAMED = 2**31 - 2**16  # recorders that cannot know the length declare about the largest


def read_sound(file: Path) -> Sound:
    reader = {".raw": _read_raw, ".m4a": _read_m4a}.get(file.suffix.lower(), _read_with_header)
    channels, rate = reader(file)
    if not len(channels):
        raise FileError("The file is empty: it has a header but no sound.")
    if not np.abs(channels).max() <= 2**31:  # some programs keep integers' scale in float files
        raise FileError("The audio is corrupt: some samples are huge, or are not numbers.")
    if channels.shape[1] == 1:
        return Sound(channels[:, 0], rate)
    # Averaging two microphones can cancel the voice.
    loudest = int(channels.std(axis=0).argmax())
    return Sound(channels[:, loudest].copy(), rate, [f"Used channel {loudest + 1}, the loudest."])


def _require_short(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise FileError(f"The audio is longer than the limit of {MAX_SECONDS} s. Cut out the task.")


def _read_raw(file: Path) -> tuple[np.ndarray, int]:
    _require_short(file.stat().st_size / 2 / HOPKINS_RATE)
    return np.fromfile(file, "<i2")[:, None] / np.float32(2**15), HOPKINS_RATE


def _read_with_header(file: Path) -> tuple[np.ndarray, int]:
    try:
        with file.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            cut = re.search(r"data : (\d+) \(should be (\d+)\)", sound.extra_info)
            if cut and int(cut[2]) < int(cut[1]) < _STREAMED:
                raise FileError(
                    f"The audio is corrupt: it ends after {cut[2]} of its {cut[1]} bytes."
                )
            _require_short(sound.frames / sound.samplerate)
            return sound.read(dtype="float32", always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise FileError(f"The file is corrupt, or is not audio: {error.error_string}") from error


def _read_m4a(file: Path) -> tuple[np.ndarray, int]:
    try:
        import av
    except ImportError:
        raise FileError('Reading m4a needs PyAV. Run pip install "trajecta[m4a]".') from None
    try:
        # A named format and an open stream keep FFmpeg from following a playlist.
        with file.open("rb") as stream, av.open(stream, "r", format="mp4") as container:
            _require_short((container.duration or 0) / av.time_base)
            track, planar = container.streams.audio[0], av.AudioResampler("fltp")
            parts = [
                part.to_ndarray()
                for frame in container.decode(track)
                for part in planar.resample(frame)
            ]
            return np.hstack(parts or [np.empty((1, 0))]).T, track.rate
    except (av.FFmpegError, IndexError) as error:
        raise FileError("The file is corrupt, or is not m4a audio.") from error
