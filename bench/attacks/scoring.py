"""What counts as caught and as a false alarm, for the product and its rivals alike."""

import numpy as np


class Judge:
    """Scores *namings*: each is a user, and a time at which a detector named them."""

    def __init__(self, attacks, window):
        self.attacks, self._window = attacks, window
        self._starts = np.array([attack.start for attack in attacks])
        self._deadlines = np.array([attack.end + window for attack in attacks])
        self._leaked = np.array([attack.kind == "leaked key" for attack in attacks], bool)
        self._sizes = [len(attack.users) for attack in attacks]
        self._attack_of = {user: i for i, attack in enumerate(attacks) for user in attack.users}

    def _attacks_of(self, users):
        """Return the place of each user's attack, or -1."""
        distinct, places = np.unique(users, return_inverse=True)
        return np.array([self._attack_of.get(user, -1) for user in distinct.tolist()], int)[places]

    def _in_time(self, attack, times):
        return (self._starts[attack] <= times) & (times <= self._deadlines[attack])

    def innocent(self, users, times):
        """Tell which of the namings are of no attacker."""
        attacks = self._attacks_of(users)
        innocent, known = attacks < 0, attacks >= 0
        attack = attacks[known]
        innocent[known] = self._leaked[attack] & ~self._in_time(attack, times[known])
        return innocent

    def delays(self, users, times):
        """Return each attack's delay in windows, which is infinite if it was missed."""
        attacks, delays = self._attacks_of(users), np.full(len(self.attacks), np.inf)
        for attack in np.unique(attacks[attacks >= 0]):
            named = np.flatnonzero((attacks == attack) & self._in_time(attack, times))
            named = named[np.argsort(times[named], kind="stable")]
            firsts = np.sort(times[named[np.unique(users[named], return_index=True)[1]]])
            if len(firsts) >= (half := (self._sizes[attack] + 1) // 2):
                delays[attack] = (firsts[half - 1] - self._starts[attack]) / self._window
        return delays

    def false_incidents(self, incidents):
        """Return those that name no attacker. Each has its namings as `users` and `times`."""
        return [each for each in incidents if self.innocent(each.users, each.times).all()]


def episodes(users, times, window):
    """Count alarms, which are by user and time, as one until a user has a window without any."""
    return len(users) - int(np.sum((users[1:] == users[:-1]) & (np.diff(times) <= window)))
