"""How detection is scored. These rules were fixed before any detector of users had a result.

An attack is a set of synthetic rows that is added to a log. Cost is the weight, or else the count.

Logs
- Each real log has the window and the slice in `REAL`, and each simulated crowd has two weeks in
  windows of 1h. The logs in `HELD_OUT` and the seeds from `FRESH_SEEDS` up play no part in tuning.
- A log's *limit* is the `LIMIT_QUANTILE` of one user's cost in one window, in the clean log. The
  same quantile of one user's events gives attackers their pace. The product is not told either.

Attacks
- `KINDS` has the kinds and strengths. They are dealt in a shuffled order, one in each `SPACING`
  windows, at a random time, after the first `WARM_UP` of the log. Simulated logs are attacked for
  their first `ATTACKED_DAYS`. A kind is left out where the log lacks the weight, the actions or
  the known user that it needs.
- The product replays the log with default settings and the log's window, `STEPS` times a window.

Scores
- An attack is *caught* when its user is named, or half of a swarm's members are, between its first
  event and one window after its last. The *delay* is from its first event, in windows. Ours
  includes the wait for a step, while rivals judge at every event.
- The kind is *right* if the incidents of the expected kind alone would have caught it.
- An incident of any kind that names no attacker is a *false alarm*. A leaked key's user is an
  attacker only while the attack can be caught. A rival's alarms on one user are one false alarm
  until a window passes without any.

Rivals
- They are a threshold on the sum in the sliding window, a leaky bucket, and a z-score for each
  user. Each may count events or cost, and has the free parameters below.
- For each log, seed and setting, bisection finds the lowest threshold with no more false alarms
  than we had in the same attacked log. The setting that then misses fewest attacks is kept, and
  of equals the quickest. So rivals are tuned with hindsight, on the very attacks that are scored.
- The best rival is the one with the fewest misses over all logs. Choosing it anew for each log is
  reported too.

With a set limit
- `LIMIT_WINDOWS` windows of each log are replayed with `--heavy` at its limit, `LIMIT_STEPS` times
  a window, with every attack that is over the limit `LIMIT_COPIES` times.
- Two buckets leak at the limit. One holds a window's allowance. The other is the smallest that
  overflows no more often in the whole clean log than the limit is exceeded there.
- We are *late* if the bucket catches an attack, and we miss it or take over a step longer.

Clean logs
- Every incident in an untouched log is counted, from its first event on.
"""

from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400


class Slice(NamedTuple):
    window: int
    first_day: int = 0  # from the log's first event
    days: int = 10_000
    weighted: bool = False


class Kind(NamedTuple):
    incident: str  # the kind that is right for it
    strengths: tuple[float, ...]
    windows: float  # how long it lasts

    @property
    def over_limit(self):
        return self.incident == "heavy_user"


REAL = {
    "wikipedia-edits": Slice(10 * MINUTE),
    "web-access": Slice(HOUR, weighted=True),
    "ocean-api": Slice(HOUR, weighted=True),
    "loan-steps": Slice(4 * HOUR, 30, 35),
    "math-answers": Slice(DAY, 365, 182),
    "student-messages": Slice(4 * HOUR, 7, 35),
    "shop-orders": Slice(4 * HOUR, 280, 35, weighted=True),
}
HELD_OUT = ("student-messages", "shop-orders")
FRESH_SEEDS = 100
SIMULATED_DAYS, ATTACKED_DAYS = 14, 9

LIMIT_QUANTILE = 0.999
KINDS = {
    # A new id, at so many times the limit.
    "scraper": Kind("heavy_user", (2, 5, 20), 2),
    # A new id that spends so many windows' allowances at once.
    "burst": Kind("heavy_user", (1.5, 3, 10), 1 / 30),
    # A new id at so many times the limit, with only `COSTLY_EVENTS` events a window.
    "costly key": Kind("heavy_user", (2, 5, 20), 2),
    # A known, light user, at this share of the limit.
    "leaked key": Kind("user_surge", (0.3, 0.6, 0.9), 3),
    # New ids with one pace and one script, numbering this share of a median window's users.
    "swarm": Kind("cohort", (0.1, 0.3, 1), 2),
    # A new id at this share of the limit, repeating an action that others mostly do not repeat.
    "loop of one": Kind("loop", (0.3, 0.6, 0.9), 3),
    # The same, going round two or three of the common actions.
    "loop of a cycle": Kind("loop", (0.3, 0.6, 0.9), 3),
}
COSTLY_EVENTS = 5
CEILING = 0.95  # of the limit, which attackers who stay under it never pass in any window
KNOWN_WINDOWS = 3  # a leaked key's user has acted in so many earlier windows,
LIGHT = 0.15  # and in their median one spent at most this share of the limit, or had one event
SWARM_LEAST = {0.1: 10, 0.3: 20, 1: 40}  # members, by strength
SWARM_PACE = (0.1, 0.5)  # of the limit, drawn for each swarm, and at least 3 events a window
SWARM_ARRIVAL = 0.25  # of a window
COMMON_ACTION = 0.005  # of all events

WARM_UP, SPACING, STEPS = 0.25, 6, 6
LIMIT_WINDOWS, LIMIT_STEPS, LIMIT_COPIES = 5, 60, 2

BUCKET_LEAKS = tuple(2.0**power for power in range(-6, 5))  # in limits
Z_POWERS = (1, 0.5, 0)  # sums are compared as they are, as square roots, or as logarithms
Z_PRIORS = (0.25, 2, 16)  # the crowd's mean and variance count as so many of a user's own windows
Z_IDLE = (False, True)  # whether the windows in which a user was absent count as zeros
