"""Three detectors that look at one user at a time, and their tuning.

Every array of events is sorted by user and then by time. A setting of a rival is a function from
a threshold to the events at which it raises an alarm.
"""

from functools import partial
from itertools import product

import numpy as np
from numba import njit

from bench.attacks import protocol
from bench.attacks.scoring import episodes

RIVALS = ("threshold", "bucket", "z-score")


@njit
def window_sums(users, times, costs, window):
    """Return, at each event, its user's cost in the window that ends with it."""
    sums, oldest, total = np.zeros(len(users)), 0, 0.0
    for i in range(len(users)):
        if users[i] != users[oldest]:
            oldest, total = i, 0.0
        while times[oldest] <= times[i] - window:
            total -= costs[oldest]
            oldest += 1
        total += costs[i]
        sums[i] = max(total, 0)
    return sums


@njit
def overflows(users, times, costs, leak, capacity):
    """Tell which events overflow their user's bucket, which loses `leak` a second.

    As in CrowdSec's `leaky` scenarios, it overflows when it holds more than its capacity, and a new
    one then takes its place. Its `blackhole`, which silences repeats, is `episodes` here.
    """
    alarms, level = np.zeros(len(users), np.bool_), 0.0
    for i in range(len(users)):
        goes_on = i > 0 and users[i] == users[i - 1] and not alarms[i - 1]
        level = costs[i] + (max(0.0, level - leak * (times[i] - times[i - 1])) if goes_on else 0.0)
        alarms[i] = level > capacity
    return alarms


@njit
def scaled(sums, power):
    return sums**power if power else np.log1p(sums)


@njit
def z_scores(users, times, costs, sums, window, power, crowd_mean, crowd_square, prior, idle):
    """Compare each of the `sums` with its user's back-to-back windows that ended before it began.

    The crowd's mean and mean square count as `prior` such windows, so strangers are judged too.
    """
    scores = np.zeros(len(users))
    first = learned = 0
    active = total = squares = 0.0
    for i in range(len(users)):
        if users[i] != users[first]:
            first = learned = i
            active = total = squares = 0.0
        before = times[i] // window - 1
        while times[learned] // window < before:
            turn, cost = times[learned] // window, 0.0
            while times[learned] // window == turn:
                cost += costs[learned]
                learned += 1
            value = scaled(cost, power)
            active, total, squares = active + 1, total + value, squares + value**2
        count = prior + (max(0.0, before - times[first] // window) if idle else active)
        mean = (total + prior * crowd_mean) / count
        variance = (squares + prior * crowd_square) / count - mean**2
        scores[i] = (scaled(sums[i], power) - mean) / np.sqrt(max(variance, 1e-12))
    return scores


def settings(rival, log, clean):
    users, times, window = log.by_user.user.to_numpy(), log.by_user.time.to_numpy(), log.window
    for unit in ("events", "cost") if "weight" in log.rows else ("events",):
        costs = log.by_user[unit].to_numpy(float)
        sums = window_sums(users, times, costs, window)
        if rival == "threshold":
            yield sums.__gt__
        elif rival == "bucket":
            for leak in protocol.BUCKET_LEAKS:
                yield partial(overflows, users, times, costs, leak * clean.limit[unit] / window)
        else:
            for power, *memory in product(protocol.Z_POWERS, protocol.Z_PRIORS, protocol.Z_IDLE):
                crowd = scaled(clean.user_windows[unit].to_numpy(float), float(power))
                moments = float(power), crowd.mean(), np.mean(crowd**2)
                prior, idle = float(memory[0]), memory[1]
                yield z_scores(users, times, costs, sums, window, *moments, prior, idle).__gt__


def lowest_threshold(false_alarms, allowed):
    """Bisect, to a part in 10,000, for the lowest threshold that has few enough false alarms."""
    low, high = 1e-2, 1e13
    while high > low * 1.0001:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if false_alarms(middle) <= allowed else (middle, high)
    return high


def tuned_delays(rival, log, clean, judge, allowed):
    """Return each attack's delay under the best setting with at most `allowed` false alarms."""
    users, times = log.by_user.user.to_numpy(), log.by_user.time.to_numpy()
    innocent = judge.innocent(users, times)

    def delays(alarms_at):
        def false_alarms(threshold):
            false = np.flatnonzero(alarms_at(threshold) & innocent)
            return episodes(users[false], times[false], log.window)

        alarms = alarms_at(lowest_threshold(false_alarms, allowed))
        return judge.delays(users[alarms], times[alarms])

    tried = map(delays, settings(rival, log, clean))
    return min(tried, key=lambda each: (np.isinf(each).sum(), each[np.isfinite(each)].sum()))


def buckets_at_limit(log, clean, judge):
    """Return the delays of two buckets that leak at the limit: a window deep, and the smallest."""
    limit, window = clean.limit.cost, clean.window

    def columns(of):
        return [of.by_user[name].to_numpy() for name in ("user", "time", "cost")]

    def count(alarms):
        return episodes(users[alarms], times[alarms], window)

    users, times, costs = columns(clean)
    allowed = count(window_sums(users, times, costs, window) > limit)
    smallest = lowest_threshold(
        lambda capacity: count(overflows(users, times, costs, limit / window, capacity)), allowed
    )
    named, at, spent = columns(log)
    alarms = (overflows(named, at, spent, limit / window, size) for size in (limit, smallest))
    return [judge.delays(named[each], at[each]) for each in alarms]
