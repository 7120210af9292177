from datetime import UTC, datetime, timedelta, timezone

import pytest
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.text import Text
from crowdgauge.decode.times import TimeReader
from crowdgauge.errors import UserError
from hypothesis import given
from hypothesis import strategies as st

INSTANT = int(datetime(2015, 9, 13, 14, 5, 3, tzinfo=UTC).timestamp())


def read(*texts, zone="UTC", order=None):
    times, outcomes, _ = TimeReader(zone, order).read(Text.of([text.encode() for text in texts]))
    return [Outcome(o) if o else t / 1e6 for t, o in zip(times.tolist(), outcomes, strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{INSTANT}{unit}" for unit in ("", ".0", "000", "000000", "000000000")),
        "1.442153103e9",
        "2015-09-13T14:05:03Z",
        "2015-09-13T16:05:03.000+02:00",
        "2015-09-13 09:05:03-0500",
        "2015-09-13 15:05:03+01",
        "2015-09-13T16:05:03+02:00[Europe/Paris]",
        "2015-09-13 16:05:03 +0200 CEST",
        "20150913T140503Z",
        "20150913140503",
        "2015/09/13 14:05:03",
        "13/Sep/2015:07:05:03 -0700",
        "Sun, 13 Sep 2015 14:05:03 GMT",
        "Sun Sep 13 14:05:03 +0000 2015",
        "September 13th, 2015 at 2:05:03 PM",
        "13-Sep-15 14:05:03",
        "13.09.2015 14:05:03",
        "13.9.2015 14.05.03",
        "13-SEP-15 02.05.03.000000000 PM",
        "13/09/2015 14:05:03",
        "9/13/15 2:05:03 pm",
    ],
)
def test_one_instant_however_it_is_spelt(text):
    assert read(text) == [INSTANT]


@pytest.mark.parametrize(
    "text",
    [
        *("soon", "2015-13-01", "2015-02-29", "2015-09-13T25:00:00", "14:05:03", "-5", "9" * 25),
        *("2015-09-13 14:05 Eastern", "1.44215E+09", "2015-09-13T14:5", "2015-09-13 14:05+99:00"),
        "2015-09-13 14.5",
    ],
)
def test_what_is_not_surely_a_time_is_rejected(text):
    assert read(text) == [Outcome.BAD_TIME]


@given(st.datetimes(datetime(1901, 1, 1), datetime(2200, 1, 1)), st.integers(-840, 840))
def test_iso_times_agree_with_the_standard_library(moment, minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert read(moment.isoformat()) == [pytest.approx(moment.timestamp(), abs=1e-6, rel=0)]


def test_an_ambiguous_date_is_never_guessed():
    with pytest.raises(UserError, match=r"01/02/2024.*--date-order"):
        read("01/02/2024")
    assert read("01/02/2024", order="dmy") == read("2024-02-01")
    assert read("01/02/2024", "01/13/2024") == read("2024-01-02", "2024-01-13")


def test_the_zone_applies_only_to_times_that_name_none():
    local = "2015-09-13 16:05:03", "2015-01-13 15:00", "2015-09-13T14:05:03Z", str(INSTANT)
    assert read(*local, zone="Europe/Paris") == [
        INSTANT,
        *read("2015-01-13 14:00"),
        INSTANT,
        INSTANT,
    ]


def test_a_spreadsheet_s_day_numbers_are_not_taken_for_epoch_seconds():
    with pytest.raises(UserError, match="spreadsheet"):
        read("45361", "45368.750717")


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        ("Jan 02, 2026 10:00:00.000000 CET", "UTC"),
        ("Fri Jan  2 04:00:00 EST 2026", "Asia/Tokyo"),
        ("2026-01-02 03:00:00 CST", "America/Chicago"),
        ("2026-01-02 17:00:00 CST", "Asia/Shanghai"),
    ],
)
def test_a_zone_by_its_abbreviation(text, zone):
    times, outcomes, _ = TimeReader(zone, None).read(Text.of([text.encode()]))
    assert (times.tolist(), outcomes.tolist()) == ([1_767_344_400 * 10**6], [0])


def test_a_date_with_no_year_is_the_latest_that_has_come(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1_767_344_400 * 10**9)  # 2026-01-02 09:00
    texts = [b"Jan  2 20:00:00", b"Dec 31 23:59:59", b"Feb 29 00:00:00"]
    times = TimeReader("UTC", None).read(Text.of(texts))[0].astype("datetime64[us]")
    assert [str(each)[:10] for each in times] == ["2026-01-02", "2025-12-31", "2024-02-29"]
