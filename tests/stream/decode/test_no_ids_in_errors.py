"""An error may list a file's fields, but never what its records hold."""

import pytest


@pytest.fixture
def refusal(crowdgauge, tmp_path, caplog):
    def run(name, content, *flags):
        (tmp_path / name).write_text(content)
        status, out, err = crowdgauge("analyze", tmp_path / name, *flags)
        assert status == 2
        return out + err + caplog.text

    return run


@pytest.mark.parametrize(
    "rows",
    [
        "2026-01-02,zelda,view\n2026-01-03,bob,buy\n",
        "zelda,view\n",
        "zelda;view\nbob;buy\n" * 40,
        "zelda,view,none\nbob,buy,3\n",
        "zelda,user,none\nbob,user,3\n",
        "zelda,action,5\nbob,buy,3\n",
        "Report for zelda\n1,bob,buy\n2,zelda,view\n",
    ],
)
def test_a_csv_with_no_header(refusal, rows):
    said = refusal("a.csv", rows, "--symbol=action", "--user=login")
    assert "is not in the header" in said
    assert "--columns" in said
    assert not [cell for cell in ("zelda", "bob", "view", "buy") if cell in said]


def test_a_header_that_is_plainly_one_is_listed(refusal):
    rows = "Export of zelda\nWhen;userId;did\n2026-01-02;zelda;view\n"
    assert "which has: When, userId, did (" in refusal("a.csv", rows, "--user=usr")


def test_json_that_is_keyed_by_id(refusal):
    keys = ["zelda@example.com", "192.0.2.1", "user-7", "u42", "9f86d081-884c", "a3f9c2e17b"]
    rows = "".join(f'{{"time_iso8601": 1, "by": {{"{key}": {{"n": 1}}}}}}\n' for key in keys)
    assert "they have: time_iso8601, by.KEY.n\n" in refusal("a.jsonl", rows, "--user=usr")
