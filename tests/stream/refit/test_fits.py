import gc
from dataclasses import replace

import pytest
from crowdgauge.config.model import Counting
from crowdgauge.config.units import Limit
from crowdgauge.store.ring import Ring
from msgspec import structs

from bench.refit import WINDOW, events_of
from estimators import forecast
from estimators.mixture.candidate import CandidateModel
from tests.rig.columns import Window
from tests.rig.reports import fits_of

CONFIG = Counting()


def windows(visit=1, config=CONFIG):
    """Return a window of an hour, and the same a few minutes later."""
    events, window, seen = (
        events_of(1, 100, 1000, visit),
        Window(Ring(WINDOW), config, ["user"]),
        [],
    )
    for rows in (events.times < WINDOW, events.times >= WINDOW):
        window.add(events[rows])
        window.advance(WINDOW - 1)
        seen.append(window.summaries()[0].activity)
    return seen


def longer(seen):
    attendance = replace(seen.attendance, seconds=2 * seen.attendance.seconds)
    return structs.replace(seen, attendance=attendance)


def test_a_window_is_refitted_only_if_an_answer_could_change():
    seen, later, *_ = windows()
    fits = fits_of(seen, CONFIG, None)
    assert fits_of(longer(seen), CONFIG, fits) is fits
    assert fits_of(later, CONFIG, fits) is not fits
    assert fits_of(seen, CONFIG, fits, limit=1.0).heavy.threshold == pytest.approx(3600, rel=0.01)
    others = structs.replace(seen.listed, key=seen.listed.key + 1)
    assert fits_of(structs.replace(seen, listed=others), CONFIG, fits) is not fits


def test_a_limit_follows_the_time_observed():
    config = Counting(heavy=(Limit("100/h"),))
    seen = windows(config=config)[0]
    fits = fits_of(seen, config, None)
    thresholds = fits.heavy.threshold, fits_of(longer(seen), config, fits).heavy.threshold
    assert tuple(map(round, thresholds)) == (100, 200)


def test_the_horizons_of_one_pass_are_those_of_the_library():
    seen = windows(visit=5)[0]
    fits, alone = fits_of(seen, CONFIG, None), forecast(seen.profile, seen.attendance)
    assert alone.unsteady
    assert (fits.new_users, fits.audience) == (alone.new_users(1), alone.audience(CONFIG.horizon))


def test_no_posterior_is_kept_between_refits():
    def models():
        gc.collect()
        return sum(type(each) is CandidateModel for each in gc.get_objects())

    before = models()
    fits = fits_of(windows(visit=5)[0], CONFIG, None)
    assert fits.forecast is not fits.rates
    assert models() == before
