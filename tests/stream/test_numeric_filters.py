import json

import pytest

NUMBERS = [-1.5, 0, 0.3, "0.30", "3e-1", ".5", 99, 499.999, 500, "500", " +500.0 ", 503, "1E3"]
OTHERS = ["-", "", "nan", None, True, [600]]


@pytest.mark.parametrize("bound", ["500", "0.3", "-1", "1e3"])
@pytest.mark.parametrize(
    ("sign", "passes"),
    [(">", float.__gt__), (">=", float.__ge__), ("<", float.__lt__), ("<=", float.__le__)],
)
def test_numbers_are_compared_as_numbers_and_nothing_else_passes(analyze, sign, passes, bound):
    records = [{"n": value, "row": f"r{i}"} for i, value in enumerate(NUMBERS + OTHERS)]
    content = "".join(json.dumps(each) + "\n" for each in [*records, {"row": "absent"}])
    (report,) = analyze(content, "--symbol", "row", "--filter", f"n {sign} {bound}")
    kept = {f"r{i}" for i, value in enumerate(NUMBERS) if passes(float(value), float(bound))}
    assert set(report["symbols"]["counts"]) == kept
    assert report["records"]["filtered"] == len(records) + 1 - len(kept)


def test_two_rules_make_a_range_of_an_access_logs_status(analyze):
    line = '203.0.113.9 - - [01/Mar/2024:12:00:00 +0000] "GET / HTTP/1.1" {} 5 "-" "x"\n'
    content = "".join(map(line.format, (200, 399, 400, 404, 500)))
    rules = "--filter", "status>=400", "--filter", "status<500"
    (report,) = analyze(content, "--symbol", "status", *rules, name="access.log")
    assert report["symbols"]["counts"] == {"400": 1, "404": 1}


def test_a_value_that_only_begins_as_a_number_is_rejected_unless_another_rule_drops_it(analyze):
    content = "k;took\na;900\na;1,200.5\na;900ms\na;-\nb;0,5\n"
    rules = "--filter", "took>=750", "--filter", "k=a"
    (report,) = analyze(content, "--symbol", "k", *rules, name="a.csv")
    assert report["records"] == {
        "read": 5,
        "counted": 1,
        "filtered": 2,
        "rejected": {"malformed": 2},
    }
