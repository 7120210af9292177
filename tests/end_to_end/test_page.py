"""The page in a real browser. What it says in each state is in tests/stream/views."""

import json
import re
from dataclasses import replace
from time import time
from urllib.parse import parse_qs, urlsplit

import msgspec
import numpy as np
import pytest
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Stream
from crowdgauge.decode.outcomes import REASONS
from crowdgauge.report import Report
from crowdgauge.views.page import saved as saved_report
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.rig.browser import Browser
from tests.rig.pages import TOKEN, Staged, healthy, incident, publishing
from tests.rig.service import Service, until

FIELDS = "--user", "user", "--symbol", "action", "--time", "ts"
COSTLY = *FIELDS, "--weight", "usage.tokens", "--heavy", "5000/h", "--group-by", "team"
PHONE = {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


@pytest.fixture
def staged():
    with Staged() as server:
        yield server


@pytest.fixture
def saved(browser, crowdgauge, tmp_path):
    """Opens the page that `analyze --html` writes for these events, and returns what it printed."""

    def run(events, *flags, suffix="", **look):
        source, page = tmp_path / "events.jsonl", tmp_path / "report.html"
        source.write_text(events)
        status, out, err = crowdgauge("analyze", source, *flags, "--html", page)
        assert status == 0, err
        browser.open(page.as_uri() + suffix, **look)
        return out

    return run


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def traffic(end, hours, scraping):
    """A calm crowd, and the key k17, which exports once a second for ten minutes from then."""
    random, count = np.random.default_rng(1), 1500 * hours
    actions = random.choice(["view", "search", "buy"], count, p=[0.6, 0.3, 0.1]).tolist()
    times, users = end - random.uniform(0, 3600 * hours, count), random.integers(0, 900, count)
    events = [(t, f"u{n}", a, 10) for t, n, a in zip(times, users.tolist(), actions, strict=True)]
    events += [(scraping + second, "k17", "export", 40) for second in range(600)]
    return lines(
        {"ts": t, "user": user, "action": action, "usage": {"tokens": cost}, "team": f"t{user[-1]}"}
        for t, user, action, cost in sorted(events)
    )


def click(browser, selector, words=""):
    found = browser.driver.find_elements("css selector", selector)
    browser.run("arguments[0].scrollIntoView({block: 'center'})", one := next(
        each for each in found if words in each.text
    ))  # fmt: skip
    one.click()


def enter(browser, selector, text):
    browser.driver.find_element("css selector", selector).send_keys(text + "\n")


def box(browser, selector):
    return browser.run(
        "return document.querySelector(arguments[0]).getBoundingClientRect()", selector
    )


def plotted(browser, panel):
    script = "return Chart.getChart(document.querySelector(arguments[0])).data.datasets"
    return browser.run(f"{script}.map(each => each.data.map(({{y}}) => y))", f"{panel} canvas")


def assert_sound(browser):
    assert browser.errors() == []
    text = browser.text().replace(REASONS["no_user"], "")  # which speaks of null on purpose
    assert not re.search(r"\b(NaN|nan|None|undefined|null|false|Infinity)\b|∞|\[object", text)
    assert browser.run("return document.documentElement.scrollWidth <= innerWidth")


def test_the_terminal_the_saved_report_and_the_page_give_the_same_figures(browser, saved, staged):
    def figures():
        browser.run("for (const each of document.querySelectorAll('details')) each.open = true")
        browser.wait_for("#distribution", "Typical user")
        rows = ":is(#heavy, #symbols, #limits, #transitions) tr, #verdict h2, #figures .value"
        return [" ".join(each.split()) for each in browser.texts(f"{rows}, #distribution .value")]

    events, flags = traffic(1_800_000_000, 3, 1_799_999_000), (*COSTLY, "--window=2h")
    (whole, *_) = json.loads(saved(events, *flags, "--json"))["reports"]
    terminal, in_file = " ".join(saved(events, *flags).split()), figures()
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
    share = 24_000 / whole["activity"]["weight"]
    assert f"k17 flagged 12,000 600 {share:.0%}" in in_file  # 24,000 tokens in two hours
    assert f"{whole['activity']['users_seen']:,}" in in_file
    assert [each for each in in_file + browser.texts("#groups td") if each not in terminal] == []
    assert_sound(browser)

    settings = {
        "file": ["a"],
        "user": "u",
        "weight": "tokens",
        "heavy": ["5000/h"],
        "window": ["2h"],
    }
    report = msgspec.convert(whole | {"stream": "shop"}, Report, str_keys=True)
    now = publishing(healthy(), reports=(report,))
    staged.now = replace(now, configs={"shop": from_flags(settings, Stream)})
    browser.open(f"{staged.url}#token={TOKEN}")
    assert figures() == [each.replace(" was ", " is ") for each in in_file]


def test_an_alerts_link_leads_through_the_token_to_the_culprit_on_a_phones_first_screen(
    browser, tmp_path
):
    (path := tmp_path / "events.jsonl").write_text(traffic(time(), 2, time() - 601))
    with Service("run", "--file", path, *COSTLY) as service:

        def over_the_limit():  # At some times of the hour, k17 is also found to be in a loop.
            incidents = json.loads(service.get("/api/v1/incidents")[1])["incidents"]
            return [each["id"] for each in incidents if each["kind"] == "heavy_user"]

        link = f"{service.url}/?stream=default&incident={until(over_the_limit)[0]}"
        browser.open(link, **PHONE)
        assert "k17" not in browser.driver.page_source
        assert "Enter the token to follow this link" in browser.text("#token")
        enter(browser, "#token input", "wrong ☃")
        browser.wait_for("#token", "is not the service's")
        enter(browser, "#token input", service.token)
        verdict = browser.wait_for("#verdict", "k17 is over the limit")
        assert all(each in verdict for each in ("Since", "tokens an hour", "export", "t7"))
        assert box(browser, "#verdict")["bottom"] < PHONE["height"]
        assert (browser.driver.current_url, browser.text("#token")) == (link, "")
        assert browser.driver.title.startswith("k17 is over the limit")
        assert sum(plotted(browser, "#activity")[0]) == 24_000
        assert browser.texts("#user-actions .name") == ["export"]
        assert_sound(browser)

        enter(browser, "#find input", "nobody")
        browser.wait_for("#verdict", "No events in the last 1h")
        click(browser, "#trail a")
        browser.wait_for("#groups", "10 groups")
        enter(browser, "#groups input", "T7")
        until(lambda: browser.texts("#groups .name") == ["t7"])
        click(browser, "#groups a", "t7")
        browser.wait_for("#trail", "Group t7")
        click(browser, "#heavy a", "k17")
        assert "24,000" in browser.wait_for("#verdict", "Rank")
        assert browser.driver.current_url.endswith("?stream=default&user=k17")
        browser.driver.back()
        browser.wait_for("#trail", "Group t7")
        assert_sound(browser)
    assert "out of date" in browser.wait_for("#failure", "cannot be reached")


def test_a_saved_replay_has_the_timeline_and_each_incident_as_it_was(browser, saved):
    end = 1_800_000_000
    out = saved(traffic(end, 8, end - 4 * 3600), *COSTLY, "--every=10m")
    assert "k17" in browser.wait_for("#verdict", "in this replay")
    assert "k17" in out.partition("Incidents")[2]
    assert "k17" not in browser.text("#heavy")
    assert len(plotted(browser, "#timeline")[0]) >= 42
    canvas = browser.driver.find_element("css selector", "#timeline canvas")
    script = (
        "const c = Chart.getChart(arguments[0]); return c.scales.x.getPixelForValue(arguments[1])"
    )
    offset = browser.run(script, canvas, end - 4 * 3600 + 300) - canvas.size["width"] / 2
    ActionChains(browser.driver, duration=0).move_to_element_with_offset(
        canvas, offset, 0
    ).perform()
    script = "const tip = Chart.getChart(arguments[0]).tooltip; return tip.opacity && tip.footer"
    assert "k17 went over the limit" in until(lambda: browser.run(f"render(); {script}", canvas))
    ActionChains(browser.driver, duration=0).click().perform()
    browser.wait_for("#user-actions", "export")
    assert sum(plotted(browser, "#activity")[0]) == 24_000
    assert_sound(browser)


def test_a_saved_report_keeps_to_its_size_and_links_only_to_what_it_holds(
    browser, saved, monkeypatch, tmp_path
):
    events = lines({"user": n % 7, "team": f"t{n % 90}", "ts": 1.7e9 + n} for n in range(900))
    flags = "--user=user", "--time=ts", "--group-by=team", "--window=1h", "--window=5m"
    monkeypatch.setattr(saved_report, "MOST_BYTES", 100_000)
    saved(events, *flags, suffix="?window=5m#discovery", height=500)
    assert browser.text("#figures h2") == "Last 5m"
    assert 0 <= box(browser, "#discovery canvas")["top"] < 500
    assert 80_000 < browser.run("return document.querySelector('#saved').text.length") < 110_000
    Select(browser.driver.find_element("name", "window")).select_by_visible_text("1h")
    click(browser, "#groups .more")
    assert 0 < len(browser.texts("#groups a .name")) < len(browser.texts("#groups .name")) == 90
    for key in ("stream", "window", "group", "user"):
        browser.open(f"{(tmp_path / 'report.html').as_uri()}?{key}=mars")
        assert browser.text("#astray b") == f"This report does not hold that {key}."
    assert_sound(browser)


def test_users_text_stays_text_on_one_line_and_is_copied_alone(browser, saved):
    texts = [
        "</script><script>document.title='run'</script>",
        "<!--<script>",
        "<img src=x onerror=\"document.title='run'\">",
        "a'b\"c&amp;$style#?",
        "__proto__",
        "\u0645\u06cc\u200c\u0631\u0648\u0645 \U0001f469\u200d\U0001f4bb",
        "w" * 500,
        "two\nlines\u202e",
    ]
    events = lines(
        {"user": each, "action": each, "team": each, "ts": 1.7e9 + n}
        for n, each in enumerate(texts * 200)
    )
    saved(events + "oops\n" * 400, *FIELDS, "--group-by=team", "--heavy=10/h", **PHONE)
    assert "20% of records were rejected" in browser.text("#notices")
    shown = {*texts[:-2], "w" * 179 + "…" + "w" * 20, r"two\nlines\u202e"}
    click(browser, "#groups .more")
    for panel in ("#heavy", "#symbols", "#groups"):
        assert set(browser.texts(f"{panel} .name")) == shown
        assert box(browser, f"{panel} tbody")["height"] < 33 * len(texts)
    browser.run("getSelection().selectAllChildren(document.querySelector('#heavy tbody tr'))")
    assert browser.texts("#heavy .badge")[0] == "flagged"
    copied = browser.run("return String(getSelection())")
    assert (copied.split("\t")[0].strip(), "flagged" in copied) == (
        browser.texts("#heavy .name")[0],
        False,
    )
    assert_sound(browser)
    for kind, panel, text in (("group", "#groups", texts[-1]), ("user", "#heavy", texts[3])):
        browser.run("getSelection().empty()")
        click(browser, f"{panel} a", text[:3])
        assert parse_qs(urlsplit(browser.driver.current_url).query)[kind] == [text]
        assert browser.text("#astray") == ""
        assert_sound(browser)
        click(browser, "#trail a")
    click(browser, "#heavy a", "www")
    assert browser.text("#verdict h2") == "w" * 500
    assert box(browser, "#verdict h2")["height"] < 120
    assert browser.run("return document.images.length") == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--user", "user"), "add --time"),
        (("--symbol", "action"), "1 action in the whole input"),
        ((*FIELDS, "--filter", "user=nobody"), "No events in this window"),
    ],
)
def test_what_is_not_known_is_left_out_or_explained(browser, saved, flags, words):
    saved(lines({"user": n, "action": "view", "ts": 1_700_000_000 + n} for n in range(3)), *flags)
    assert words in browser.text()
    assert_sound(browser)


def test_an_update_moves_no_row_and_keeps_what_the_reader_has_set(browser, staged):
    browser.open(f"{staged.url}?window=1h#limits#token={TOKEN}", dark=True)
    assert browser.driver.current_url == f"{staged.url}?window=1h#limits"
    assert int(browser.run("return getComputedStyle(document.body).backgroundColor")[4:6]) < 30
    browser.driver.find_element("css selector", "#limits input").send_keys("\ue012")  # left
    assert browser.text("#limits output") == "3.6 events an hour hits 80 users and refuses 60%"
    browser.run("getSelection().selectAllChildren(document.querySelector('#heavy .name'))")
    before, top = box(browser, "#heavy td:last-child"), staged.now.published.reports[0].activity.top
    longer = msgspec.structs.replace(top[1], user="k" * 80, events=123_456)
    staged.now = healthy(top=(top[0], longer, *top[2:]))
    browser.wait_for("#heavy", "123,456")
    assert box(browser, "#heavy td:last-child") == before
    assert browser.run("return String(getSelection())") == "key-1"
    assert "hits 80 users" in browser.text("#limits output")
    assert_sound(browser)
    elsewhere = staged.url.replace("127.0.0.1", "localhost")
    script = "return fetch(arguments[0], {mode: 'no-cors'}).then(() => 'sent', () => 'refused')"
    assert browser.run(script, elsewhere) == "refused"
    assert "Content Security Policy" in browser.errors()[0]


def test_a_page_that_is_not_updating_says_so_in_view_and_asks_for_a_changed_token(browser, staged):
    staged.now = publishing(healthy(), incidents=(incident(),))
    browser.open(f"{staged.url}#pipeline#token={TOKEN}", **PHONE)
    staged.failure = 502
    assert "out of date" in browser.wait_for("#failure", "HTTP 502")
    assert browser.run("return scrollY") > PHONE["height"]
    assert browser.text("#pulse .badge") == "Not updating"
    assert 0 <= box(browser, "#pulse .badge")["top"] < 50
    staged.failure, staged.guarded, staged.token = None, True, "another"
    browser.wait_for("#token", "The service needs its token")
    assert "401" not in browser.text()
    enter(browser, "#token input", "another")
    browser.wait_for("#pulse", "Live")


def test_the_browsers_own_login_serves_for_a_configured_token(browser, tmp_path):
    (path := tmp_path / "events.jsonl").write_text(lines([{"user": "ann"}]))
    (token := tmp_path / "token").write_text(TOKEN)
    with Service("run", "--file", path, "--user", "user", "--token-file", token) as service:
        browser.open(service.url.replace("//", f"//me:{TOKEN}@") + "/?user=ann")
        browser.wait_for("#verdict", "1 of 1")
        click(browser, "#trail a")
        browser.wait_for("#heavy", "ann")
        assert browser.text("#token") == ""
        assert_sound(browser)


def test_the_demo_opens_on_its_story(browser):
    with Service("demo", refit="1s") as service:
        browser.open(f"{service.url}/#token={service.token}")
        browser.wait_for("#figures", "simulated truth")
        assert browser.text("#story").startswith("Demo: ")
        assert browser.texts("#heavy .name")
        assert_sound(browser)


def test_html_will_not_replace_an_input_and_names_a_path_it_cannot_write(crowdgauge, tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text(events := lines([{"user": "a"}]))
    for out in (path, tmp_path / "absent" / "report.html"):
        status, _, err = crowdgauge("analyze", path, "--user", "user", "--html", out)
        assert status == 2
        assert str(out) in err
    assert path.read_text() == events
