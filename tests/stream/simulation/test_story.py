import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.report import Incident, Report
from crowdgauge.simulation.crowd import FIXED_START, Crowd, name_of
from crowdgauge.simulation.demo import OPENING, SPEED, DemoSource, busyness
from crowdgauge.simulation.narration import Narration, narrate
from crowdgauge.simulation.rehearsal import Rehearsal
from crowdgauge.simulation.story import LIMIT, ROUND_BEATS, SCENES, TOKENS, Story

# Of each incident: its kind, and the scene in which it opens.
TOLD = [
    ("heavy_user", "A costly key"),
    ("cohort", "A swarm"),
    ("loop", "A loop"),
    ("audience_drop", "A silent tenant"),
]


class Second(NamedTuple):
    report: Report
    narration: Narration
    incidents: list[Incident]


@pytest.fixture(scope="module")
def rehearsal():
    return Rehearsal()


@pytest.fixture(scope="module")
def played(rehearsal):
    """The story, and each second of its first round and of the next one's start."""
    story, seconds = rehearsal.source.status.story, []
    for second in range(ROUND_BEATS + SCENES[1].start):
        report = rehearsal.report_at(second)
        seconds.append(Second(report, narrate(story, report), list(rehearsal.incidents)))
    return story, seconds


def test_it_opens_on_a_steady_crowd_whose_history_is_known(played):
    report, narration, incidents = played[1][0]
    activity = report.activity
    assert (narration.line, incidents) == (SCENES[0].line, [])
    assert report.judged
    assert not report.partial
    assert activity.forecast_record.checked >= 10
    assert activity.usual_users.value == pytest.approx(activity.users_seen, rel=0.1)
    assert activity.audience.value == pytest.approx(narration.truth.audience, rel=0.1)
    unforeseen = sum(scene.newcomers.count for scene in SCENES[1:3])
    foreseeable = narration.truth.new_users - unforeseen
    assert activity.new_users.value == pytest.approx(foreseeable, rel=0.1)


def test_each_incident_opens_once_in_its_scene_and_closes_once(played):
    _, seconds = played
    kinds = {each.id: each.kind for each in seconds[-1].incidents}
    opened, closed, before = [], [], set()
    for _, narration, incidents in seconds:
        now = {each.id for each in incidents if each.ended is None}
        opened += [(kinds[key], narration.scenes[narration.scene]) for key in now - before]
        closed += [kinds[key] for key in before - now]
        before = now
    assert opened == TOLD
    assert sorted(closed) == sorted(kind for kind, _ in TOLD)
    assert [each.kind for each in seconds[15].incidents] == ["heavy_user"]


def test_the_incidents_name_the_culprits(played):
    story, seconds = played
    key, swarm, loop, silence = seconds[-1].incidents
    costly, members, stuck = (
        {name_of(user).decode() for user in story.cast(scene, 0)} for scene in SCENES[1:4]
    )
    assert (set(key.users), set(loop.users), loop.cycle) == (costly, stuck, ("buy",))
    assert len(members & set(swarm.users)) >= 0.9 * max(len(members), len(swarm.users))
    assert silence.group == story.silent_tenant(SCENES[4], 0)


def test_each_incident_says_when_its_scene_began(played):
    began = [(each.began - OPENING / SECOND) / SPEED for each in played[1][-1].incidents]
    assert began == pytest.approx([scene.start for scene in SCENES[1:5]], abs=5)


def test_the_swarm_is_given_its_true_pace_from_the_first(played):
    swarm = SCENES[2].newcomers
    tokens = sum(share * TOKENS[name] for name, share in swarm.actions.items()) * np.exp(0.4**2 / 2)
    told = [each for second in played[1] for each in second.incidents if each.kind == "cohort"]
    paces = {each.rate / each.user_count * SPEED for each in told}
    assert (min(paces), max(paces)) == pytest.approx((swarm.pace * tokens,) * 2, rel=0.15)


def test_the_usual_users_do_not_jump_at_midnight(rehearsal):
    table = rehearsal.past()["4h"]
    second_week = (table["end"] > OPENING / SECOND - 5 * 86400) & (table["end"] < OPENING / SECOND)
    assert table["usual_users"][second_week] == pytest.approx(table["users"][second_week], rel=0.15)


def test_only_its_cost_gives_the_key_away(played):
    key, *others = played[1][SCENES[2].start].report.activity.top
    assert key.flagged
    assert key.weight > LIMIT > 2 * others[0].weight
    assert key.events < max(each.events for each in others)


@pytest.mark.parametrize("beats", [(0, 5), (30, 90), (146, 206), (100, 700)])
def test_the_stated_truth_is_what_the_events_come_to(beats):
    beat = 240 * SECOND
    start, end = (OPENING + each * beat for each in beats)
    stories = [
        Story(Crowd(500, 0.02, "zipf", seed), OPENING, seed, beat, busyness) for seed in range(40)
    ]
    seen = [len(np.unique(story.events(start, end).users)) for story in stories]
    error = np.std(seen) / np.sqrt(len(seen))
    assert stories[0].expected_users(start, end) == pytest.approx(np.mean(seen), abs=4 * error)


def lines_at(*seconds):
    """Return what a source with no history gives when it is read at these times, and its clock."""
    now, lines = 0, []
    source = DemoSource(lambda: now, history=0)
    source.read(0)
    for second in seconds:
        now = second
        lines += chunk.records.strings() if (chunk := source.read(0)) else []
    return lines, (source.now() - OPENING) / SECOND / SPEED


def test_the_events_are_the_same_however_the_reads_fall():
    lines, seconds = lines_at(1, 2, 3)
    assert (len(lines) > 100, seconds) == (True, 3)
    assert lines_at(0.05, 0.7, 0.75, 2.31, 3.05) == (lines, seconds)


def test_the_story_waits_while_a_laptop_sleeps():
    assert lines_at(1, 40_000.1, 40_001.1)[1] == 4


def test_simulate_tells_the_same_story_and_repeats_it_for_a_seed(crowdgauge, tmp_path):
    flags = "simulate", "--story", "--truth", tmp_path / "truth.json"
    status, out, _ = crowdgauge(*flags)
    assert (status, out) == crowdgauge(*flags)[:2]
    _, key, swarm, loop, silence, after = json.loads(flags[-1].read_text())["story"]["scenes"]
    events = [json.loads(line) for line in out.splitlines()]

    def during(scene, following):
        start, end = (FIXED_START // 1000 + 1000 * each["start"] for each in (scene, following))
        return [event for event in events if start <= event["ts"] < end]

    tokens = Counter()
    for event in during(key, swarm):
        tokens[event["user"]] += event["tokens"]
    assert [user for user in tokens if tokens[user] > LIMIT] == key["users"]
    assert set(swarm["users"]) <= {event["user"] for event in during(swarm, loop)}
    assert {event["action"] for event in events if event["user"] in loop["users"]} == {"buy"}
    heard = {event["tenant"] for event in during(silence, after)}
    assert {event["tenant"] for event in events} - heard == {silence["silent_tenant"]}
