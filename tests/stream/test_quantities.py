import pytest
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Counting
from crowdgauge.printable import printable
from crowdgauge.quantities import Units, about, percent
from crowdgauge.refit.rejections import Rejections
from crowdgauge.report import Records


def test_numbers_are_rounded_and_never_in_scientific_notation():
    values = 0, 0.000012, 0.5, 9.96, 10, 64.4, 99.7, 100, 1234, 35_987, 3.81e9
    assert " ".join(map(about, values)) == (
        "0 0.000012 0.5 10 10 64 100 100 1,230 36,000 3,810,000,000"
    )


def test_a_share_is_none_or_all_only_if_it_is():
    shares = 0, 0.0002, 0.004, 0.048, 0.626, 0.9996, 1
    assert " ".join(map(percent, shares)) == "0% <0.1% 0.4% 4.8% 63% >99% 100%"


@pytest.mark.parametrize(
    ("flags", "span", "written"),
    [
        ({}, None, "7,200 events an hour"),
        ({}, 3e5, "173,000 events a day"),
        ({"window": ["1m", "7d"]}, None, "120 events a minute"),
        ({"heavy": ["5/s"], "weight": "usage.tokens"}, 3e5, "2 tokens a second"),
        ({"heavy": ["acme=5/s", "9/d"], "group_by": "g"}, None, "173,000 events a day"),
    ],
)
def test_rates_are_in_the_unit_of_the_limit_or_else_of_the_window(flags, span, written):
    assert Units.of(from_flags({"user": "u"} | flags, Counting), span).rate(2) == written


def test_joiners_stay_in_words_and_emoji_and_what_hides_or_reorders_is_spelt_out():
    wales = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
    for text in ("\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb", wales):
        assert printable(text + "\n") == text + r"\n"
    assert printable("ad\u200dmin\u202e\u200f\x1b") == r"ad\u200dmin\u202e\u200f\x1b"


def test_recent_records_leave_out_those_of_over_five_minutes_ago():
    rejections = Rejections("shop", Records(10, 10, 0, {}))
    rejections.note(Records(1010, 1010, 0, {}), now=1000)
    assert rejections.recent == Records(1000, 1000, 0, {})
    rejections.note(Records(1020, 1012, 0, {"late": 8}), now=1301)
    assert rejections.recent == Records(10, 2, 0, {"late": 8})
