"""The ACLs that the manual lists are enough, and each that is missing is named."""

import pytest

from tests.rig.live import counting, reaches, stalled, status, users, whole
from tests.rig.service import until


def needs_of(topic):
    """Each ACL of a group, with the words that name its absence."""
    group, summaries = f"g-{topic}", f"g-{topic}-summaries"
    return {
        ("read", "topic", topic): f'"{topic}" does not exist, or no ACL lets us describe it',
        ("read", "group", group): f'group "{group}"; grant Read',
        ("read", "topic", summaries): f'topic "{summaries}"; grant Read on it',
        ("write", "topic", summaries): f'topic "{summaries}"; grant Write on it',
        ("create", "topic", summaries): f'topic "{summaries}"; grant Create on it, or create it',
    }


@pytest.fixture
def allowed(secured):
    """A topic of two partitions, a user with a group's ACLs, and the flags of a replica."""
    topic = secured.topic(2)
    user, flags = secured.stranger(topic)
    for acl in needs_of(topic):
        secured.grant(user, *acl)
    return topic, user, [*flags, f"--consumer-group=g-{topic}"]


def test_check_and_run_name_each_missing_acl_and_change_nothing(secured, allowed, crowdgauge):
    topic, user, flags = allowed
    for acl, words in needs_of(topic).items():
        secured.revoke(user, *acl)
        for command in ("check", "run"):
            code, out, err = crowdgauge(command, "--user=u", "--listen=:0", *flags)
            assert (code, err.count("\n"), "Ready" in out) == (2, 1, False)
            assert words in err
        secured.grant(user, *acl)
    assert "Ready to run" in crowdgauge("check", "--user=u", *flags)[1]
    assert f"g-{topic}-users" in crowdgauge("check", "--user=u", *flags, "--repartition")[2]
    assert not secured.leaders(f"g-{topic}-summaries")


def test_a_topic_that_may_be_described_but_not_read(secured, crowdgauge):
    user, flags = secured.stranger(topic := secured.topic())
    secured.grant(user, "describe", "topic", topic)
    code, _, err = crowdgauge("run", "--user=u", "--listen=:0", *flags)
    assert (code, f'reading topic "{topic}"; grant Read on it' in err) == (2, True)


def test_a_topic_that_is_denied_for_a_while_is_named_and_nothing_is_lost(secured, run):
    topic, other = secured.topic(), secured.topic()
    user, flags = secured.stranger(topic)
    for each in (topic, other):
        secured.grant(user, "read", "topic", each)
    secured.produce(other, users(range(5)))
    reaches(5, service := run(*flags, f"--topic-pattern={other}"))
    secured.revoke(user, "read", "topic", other)
    until(lambda: stalled(service) == {(other, 0): "denied"})
    for each in (topic, other):
        secured.produce(each, users(range(3)))
    assert service.after(8)["records"]["read"] == 8
    secured.grant(user, "read", "topic", other)
    reaches(11, service)


def test_replicas_say_what_is_denied_for_a_while_and_then_recover(secured, allowed, run):
    topic, user, flags = allowed
    services = run(*flags, "--kafka-option=session_timeout_ms=3000", count=2)
    until(lambda: list(map(counting, services)) == [1, 1])
    summaries, written = f"g-{topic}-summaries", 0
    for acl, words in [
        (("write", "topic", summaries), f"cannot write to topic {summaries}: an ACL denies"),
        (("read", "topic", summaries), f"cannot read topic {summaries}: an ACL denies"),
        (("read", "group", f"g-{topic}"), "an ACL denies us the group"),
    ]:
        secured.revoke(user, *acl)
        until(lambda words=words: all(words in service.log for service in services))
        secured.produce(topic, [users([n], partition=n)[0] for n in range(2)])
        if acl[1] == "topic":
            assert all(words in status(service)["problem"] for service in services)
        secured.grant(user, *acl)
        reaches(written := written + 2, *services)
    assert [whole(service)["coverage"] for service in services] == [1, 1]


def test_summaries_are_written_without_a_producer_id(secured, allowed, run):
    """MSK IAM grants idempotent writes apart. Apache Kafka cannot be made to refuse them."""
    topic, _, flags = allowed
    secured.produce(topic, users([1]))
    reaches(1, run(*flags))
    tool = "org.apache.kafka.tools.TransactionsCommand", "describe-producers", "--partition=0"
    assert secured.committed_records(f"g-{topic}-summaries")
    heading, *producers = secured.tool(*tool, "--topic", f"g-{topic}-summaries").splitlines()
    assert ("ProducerId" in heading, producers) == (True, [])
