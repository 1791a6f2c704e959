"""Tables of touches: the tapping and reaction tasks."""

import numpy as np

from trajecta.cohort.columns import numeric_column, refuse
from trajecta.sensors.recordings.columns import Columns
from trajecta.sensors.recordings.signals import Reactions, Touches

_STEP_SECONDS = (0.004, 4)
_LAG_SECONDS = (0.02, 20)
_DOWN = r".*(?:down|began|begin|start)|press(?:ed)?"
_POINT = r"^\s*[{(]\s*([-+\d.eE]+)\s*,\s*([-+\d.eE]+)\s*[})]\s*$"


def touches_from(columns: Columns) -> Touches:
    if columns.find("(a|acc|accel|acceleration|useracceleration)?z"):
        raise columns.lacking("taps, only motion,")
    table = columns.table
    x, y, missed, down = np.full((4, len(table)), np.nan)
    names = [columns.find(f"(tap|touch|pos|position)?{axis}(pos|position)?") for axis in "xy"]
    if name := columns.find("tapcoordinate"):
        points = table[name].astype("string").str.extract(_POINT)
        unread = points[0].isna() & table[name].notna()
        refuse(table[name], unread, "value(s) that are not points", "Write them like {89.5, 454}.")
        x, y = (numeric_column(points[axis].rename(name)) for axis in points)
    else:
        x, y = (columns.numbers(name) if name else x for name in names)
    if name := columns.find("(tapped)?button(id)?"):
        buttons = table[name].astype("string").str.lower()
        if buttons.notna().any():
            missed = buttons.str.contains("none|miss").fillna(True).to_numpy(float)
    if name := columns.find("(touch)?(action|event|phase)(type)?", "type"):
        actions = table[name].astype("string").str.lower()
        if (begins := actions.str.fullmatch(_DOWN).fillna(False).to_numpy(float)).any():
            down = begins
    values = np.column_stack([down, x, y, missed])  # at one time, a lift sorts before a touch
    known = ~np.isnan(values).all(axis=0)
    time, rows = columns.timed(values[:, known], *_STEP_SECONDS)
    values = np.full((4, len(time)), np.nan)
    values[known] = rows.T
    down, x, y, missed = values
    return Touches(time, x, y, missed, columns.notes, down == 1 if known[0] else None)


def reactions_from(columns: Columns) -> Reactions:
    visible, pressed = columns.find("(button)?visible"), columns.find("(button)?pressed")
    if visible and pressed:
        return _from_events(columns, visible, pressed)
    stimulus = columns.find("stimulus(time|onset)?|onset")
    response = columns.find("response(time)?")
    if name := columns.find("reaction(time)?|rt|lag|latency"):
        lags = columns.numbers(name)
        # Among other columns, a row with nothing in it is no trial.
        is_trial = columns.table.notna().any(axis=1).to_numpy() | (columns.table.shape[1] == 1)
    elif stimulus and response:
        name, shown = response, columns.clock(stimulus)
        lags, is_trial = columns.clock(response) - shown, ~np.isnan(shown)
    else:
        raise columns.lacking("reaction_time, stimulus and response, or visible and pressed")
    if not is_trial.all():
        columns.notes.append(f"Left out {(~is_trial).sum()} row(s) with no stimulus.")
    early = lags <= 0
    lags = _in_seconds(columns, name, lags[is_trial & ~early])
    return Reactions(lags, np.ones(len(lags), bool), float(early.sum()), columns.notes)


def _in_seconds(columns: Columns, name: str, lags: np.ndarray) -> np.ndarray:
    """The lags give the unit, since stimuli may be any time apart."""
    if not (lags > 0).any():
        return lags
    return lags * columns.seconds_per_unit(name, float(np.median(lags[lags > 0])), *_LAG_SECONDS)


def _from_events(columns: Columns, visible: str, pressed: str) -> Reactions:
    """The button is to be held for as long as it shows."""
    states = np.column_stack([columns.numbers(visible), columns.numbers(pressed)])
    for name, state in zip((visible, pressed), states.T, strict=True):
        if (other := (state != 0) & (state != 1) & ~np.isnan(state)).any():
            refuse(columns.table[name], other, "value(s) other than 0 and 1", "Recode them.")
    time, rows = columns.in_order(states, 1)
    lags, is_press, n_false_starts = [], [], 0
    shown, held, since = 0.0, 0.0, None
    for now, (showing, holding) in zip(time.tolist(), rows.tolist(), strict=True):
        if showing != shown:
            shown, since = showing, None
            if shown != held:
                since = now
                lags.append(np.nan)
                is_press.append(bool(shown))
        if holding == 1 - held:
            held = holding
            if since is not None:
                lags[-1], since = now - since, None
            elif held and not shown:
                n_false_starts += 1
    if since is not None:  # the task ended first, which is no lapse
        del lags[-1], is_press[-1]
    seconds = _in_seconds(columns, columns.time_name(), np.array(lags))
    return Reactions(seconds, np.array(is_press, bool), n_false_starts, columns.notes)
