import json
from collections import Counter

import numpy as np

FIELDS = "--user", "u", "--symbol", "s", "--time", "t"


def test_transitions_are_named_as_the_symbols_are(analyze):
    random = np.random.default_rng(0)
    symbols = random.choice(["view", "other", "a", "b", "c"], 600, p=[0.5, 0.35, 0.05, 0.05, 0.05])
    rows = [
        {"t": 1_700_000_000 + second, "u": int(user), "s": symbol, "g": f"g{user % 2}"}
        for second, (user, symbol) in enumerate(
            zip(random.integers(20, size=600), symbols, strict=True)
        )
    ]
    log = "".join(json.dumps(row) + "\n" for row in rows)
    found = analyze(log, *FIELDS, "--group-by", "g", "--max-symbols", 2)
    assert len(found) == 3
    for report in found:
        expected, last = Counter(), {}
        for row in (row for row in rows if report["group"] in (None, row["g"])):
            name = row["s"] if row["s"] in ("view", "other") else "(other)"
            if row["u"] in last:
                expected[last[row["u"]], name] += 1
            last[row["u"]] = name
        transitions = report["symbols"]["transitions"]
        assert {(a, b): n for a, each in transitions.items() for b, n in each.items()} == expected


def test_without_users_there_are_no_transitions(analyze):
    (report,) = analyze('{"s": "a"}\n{"s": "b"}\n', "--symbol", "s")
    assert report["symbols"]["transitions"] is None
