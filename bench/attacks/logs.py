"""Logs as columns, and the real ones with their actions and weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bench.activity.logs import FOLDER
from bench.attacks.protocol import DAY, LIMIT_QUANTILE, REAL

_REQUEST = r'^(?P<user>\S+) .*?\[(?P<time>.*?)\] "\S+ (?P<action>/[^/ ]*).*?" \d+ (?P<weight>\S+)'


@dataclass(frozen=True)
class Log:
    """`rows` has `time` and `user`, a whole number. It may have `action` and `weight`."""

    name: str
    window: int
    rows: pd.DataFrame

    @property
    def start(self):
        return self.rows.time.min()

    @property
    def end(self):
        return self.rows.time.max()

    @property
    def days(self):
        return (self.end - self.start) / DAY

    @cached_property
    def by_user(self):
        """The rows by user and then by time, with `events`, which is 1, and `cost`."""
        rows = self.rows.sort_values(["user", "time"], kind="stable", ignore_index=True)
        cost = rows.weight.fillna(0).clip(lower=0) if "weight" in rows else 1.0
        return rows.assign(events=1.0, cost=cost)

    @cached_property
    def user_windows(self):
        """The events and cost of each user in each back-to-back window in which they acted."""
        rows = self.by_user.assign(turn=self.by_user.time // self.window)
        return rows.groupby(["user", "turn"])[["events", "cost"]].sum().reset_index()

    @cached_property
    def limit(self):
        """In `events` and in `cost`, for one window."""
        return self.user_windows[["events", "cost"]].quantile(LIMIT_QUANTILE)

    def between(self, start, stop):
        return replace(self, rows=self.rows[self.rows.time.between(start, stop, "left")])

    def with_attacks(self, attacks):
        added = (attack.rows[self.rows.columns] for attack in attacks)
        return replace(self, rows=pd.concat([self.rows, *added], ignore_index=True))


def real_log(name):
    window, first_day, days, weighted = REAL[name]
    rows = _read(name)
    rows = rows.assign(user=pd.factorize(rows.user)[0], time=rows.time.astype(float))
    columns = ["time", "user", *["action"] * int(rows.action.nunique() > 1), *["weight"] * weighted]
    start = rows.time.min() + first_day * DAY
    return Log(name, window, rows[columns]).between(start, start + days * DAY)


def _read(name):
    if name == "wikipedia-edits":
        rows = pd.read_json(FOLDER / f"{name}.jsonl.gz", lines=True, convert_dates=False)
        return rows.assign(time=_seconds(rows.time, "ISO8601"), action=rows.namespace)
    if name == "web-access":
        lines = pd.read_csv(FOLDER / f"{name}.log.gz", sep="\0", header=None, quoting=3)[0]
        rows = lines.str.extract(_REQUEST)
        weight = pd.to_numeric(rows.weight.replace("-", "0"))
        return rows.assign(time=_seconds(rows.time, "%d/%b/%Y:%H:%M:%S %z"), weight=weight)
    return pd.read_csv(FOLDER / f"{name}.csv.gz")


def _seconds(texts, layout):
    since_epoch = pd.to_datetime(texts, format=layout, utc=True) - pd.Timestamp(0, tz="UTC")
    return since_epoch / np.timedelta64(1, "s")
