import pandas as pd
import pytest

import trajecta as tj
from trajecta.sensors import medication_pairs


def at(*minutes, who="a"):
    return pd.DataFrame({"id": who, "time": minutes})


def paired(assessments, doses, **settings):
    pairs = medication_pairs(assessments, doses, **{"time_unit": "minutes"} | settings)
    return sorted(map(tuple, pairs.to_numpy().tolist()))


def test_the_last_assessment_before_is_paired_with_the_one_nearest_an_hour_after():
    table = at(65, -40, 10, 35, -5, 110).set_axis(list("uvwxyz"))
    assert paired(table, at(0)) == [("y", "u")]
    assert paired(table, at(0), minutes_after=(5, 15, 30)) == [("y", "w")]


@pytest.mark.parametrize(("unit", "minutes"), [("seconds", 1 / 60), ("hours", 60), ("days", 1440)])
def test_the_windows_include_their_ends_in_any_unit(unit, minutes):
    table, doses = at(940, 1120, 2000, 2030, 2939, 3060), at(1000, 2000, 3000)
    table, doses = (t.assign(time=t["time"] / minutes) for t in (table, doses))
    assert paired(table, doses, time_unit=unit) == [(0, 1), (2, 3)]


def test_each_dose_without_a_pair_is_counted_by_its_reason():
    table = at(-5, 60, 130, 495, 1060)
    pairs = medication_pairs(
        table, pd.concat([at(0, 1, 70, 500, 1000), at(0, who="b")]), time_unit="minutes"
    )
    assert pairs.to_numpy().tolist() == [[0, 1]]
    for reason in ("of people", "with no assessment before", "with no assessment after"):
        assert f"1 {reason}" in pairs.attrs["notes"][1]
    assert "1 that gave the same" in pairs.attrs["notes"][1]
    assert "1 whose assessment before came too soon" in pairs.attrs["notes"][1]


def test_people_are_kept_apart_and_tied_assessments_are_all_paired():
    table = pd.concat([at(-5, -5, 60, who="007"), at(-1, 59, who="008")], ignore_index=True)
    assert paired(table, at(0, who=7)) == [(0, 2), (1, 2)]


def test_gaps_are_real_time_when_the_clocks_change():
    table = at("2024-03-31 01:40+01:00", "2024-03-31 03:50+02:00", "2024-03-31 03:10+02:00")
    assert paired(table, at(pd.Timestamp("2024-03-31 00:45Z"))) == [(0, 1)]


@pytest.mark.parametrize(
    ("doses", "message"),
    [
        (at("2024-01-01"), "no times of day"),
        (at("2024-01-01 08:00Z"), "with a time zone"),
        (at("01/02/2024 08:00"), "not time stamps"),
        (at("2024-01-05 08:00"), "No dose has an assessment both"),
        (at(), "no rows"),
    ],
)
def test_doses_that_cannot_be_placed_are_refused(doses, message):
    with pytest.raises(tj.DataError, match=message):
        medication_pairs(at("2024-01-01 07:55", "2024-01-01 09:00"), doses)


def test_numbers_need_their_unit():
    with pytest.raises(tj.SettingError, match="time_unit"):
        medication_pairs(at(-5, 60), at(0))
