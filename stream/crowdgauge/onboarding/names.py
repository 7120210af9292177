"""What a field's name says about its role."""

import re

from crowdgauge.decode.proxies import holds_addresses


def _weights(*tiers: tuple[float, str]) -> dict[str, float]:
    return {word: weight for weight, words in tiers for word in words.split()}


# How strongly a word in a field's name suggests each role. A person outranks their device, which
# outranks its address; each is still better than a field that half the records lack.
WHO = _weights(
    (1.0, "user uid userid username actor customer member player visitor principal"),
    (0.85, "account author sender login email buyer subscriber caller editor viewer person"),
    (0.85, "apikey requester enduser usr msisdn imsi"),
    (0.85, "benutzer nutzer kunde utilisateur usuario cliente utente gebruiker klant"),
    (0.7, "anonymous distinct device client consumer tenant subject sub owner guest rider"),
    (0.55, "ip addr forwarded session cookie"),
    (0.55, "driver passenger patient student employee wallet by"),
    (0.3, "key partitionkey"),
)
WHAT = _weights(
    (1.0, "action event op operation verb activity"),
    (0.85, "aktion ereignis accion evento azione actie"),
    (0.85, "type kind command endpoint route"),
    (0.7, "status method category"),
    (0.5, "channel namespace result outcome level code path uri page table"),
    (0.3, "body message msg"),
)
WHEN = _weights(
    (1.0, "time timestamp ts datetime occurred"),
    (0.8, "date created at logged when msec dt"),
    (0.6, "received sent updated modified"),
)
# Words that leave the meaning of those around them alone: `user.id` is a user, `user.agent` not.
_NEUTRAL = {"id", "uuid", "guid", "name", "hash", "ref", "number", "no", "address", "for", "ce"}
_NEUTRAL |= {"ms", "us", "ns", "millis", "utc", "iso", "local", "epoch", "unix", "text", "nano"}
_NEUTRAL |= {"micros", "usec", "pseudo", "identity", "arn", "stem", "src"}
BYSTANDERS = {"before", "old", "previous", "target", "recipient", "to", "upstream", "server"}
BYSTANDERS |= {"service", "backend", "destination", "dst", "observed", "first", "s"}
BYSTANDERS |= {"dest", "resp", "origin"}  # the far end of a connection
BYSTANDERS |= {"receive", "ingest", "ingestion"}  # when a collector got it, as in Cloud Logging
# Ids that recur only because an application logs several lines for one piece of work.
WORK = {"request", "req", "trace", "span", "correlation", "transaction", "txn", "job", "task"}
WORK |= {"thread", "process", "logger", "traceparent"}
# What users act on.
THINGS = {"product", "item", "sku", "movie", "video", "article", "page", "file", "document", "url"}
THINGS |= {"order", "invoice", "merchant", "store", "campaign", "title", "query", "referrer"}
NUMBERS = {"port", "pid", "size", "bytes", "length", "duration", "count"}  # never a role
# MongoDB, DynamoDB and Avro's JSON put a value under its type. `actors.0` is one actor.
_TYPE_OR_PLURAL = re.compile(r"\.(\$\w+|[SN]|string|int|long)$|(?<=[^su])s(?=\.0\b)")
_KNOWN = {*WHO, *WHAT, *WHEN, *_NEUTRAL, *BYSTANDERS, *WORK, *THINGS, *NUMBERS} - {"s"}
_LONGEST_WORD = max(map(len, _KNOWN))


def words_of(name: str) -> list[str]:
    """Split a name into its words, in lower case."""
    name = re.sub(r"(?i)(api|access).?key", "Apikey", _TYPE_OR_PLURAL.sub("", name))
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return [part for word in words for part in _known_parts(word) or [word]] or [name]


def _known_parts(word: str, most: int = 3) -> list[str]:
    """Part the words that a database has run together, as in `customerid`, if all are known."""
    if word in _KNOWN:
        return [word]
    for cut in range(min(len(word), _LONGEST_WORD), 0, -1) if most > 1 else ():
        if word[:cut] in _KNOWN and (rest := _known_parts(word[cut:], most - 1)):
            return [word[:cut], *rest]
    return []


def named(name: str, weights: dict[str, float]) -> float:
    """Return the weight of the last word that is not neutral, which says what the field is."""
    words = [word for word in words_of(name) if word not in _NEUTRAL]
    if weights is WHO and holds_addresses(name) and not weights.get(words[-1] if words else ""):
        return weights["ip"]  # under a name such as ClientHost, or remote_address
    weight = weights.get(words[-1], 0.0) if words else 0.0
    if weights is WHAT and (words_of(name)[-1] in ("id", "uuid") or WHO.keys() & set(words)):
        return weight / 4  # an event's id, or a kind of user
    return weight
