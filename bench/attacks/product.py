"""Our side: the log is written to a file, and goes through the replay behind `analyze --every`."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from crowdgauge.analysis.analyze import Analysis
from crowdgauge.config.model import Counting
from crowdgauge.config.units import Duration, Limit
from crowdgauge.report import Incident
from pyarrow import csv


@dataclass(frozen=True)
class Raised:
    """An incident as it was last seen, with everyone whom it ever named, and when it first did."""

    incident: Incident
    users: np.ndarray
    times: np.ndarray


def replayed(log, steps, limit=None):
    """Return the incidents of a replay with so many `steps` a window."""
    config = Counting(
        user="user",
        time="time",
        symbol="action" if "action" in log.rows else None,
        weight="weight" if "weight" in log.rows else None,
        window=(Duration(f"{log.window}s"),),
        heavy=(Limit(f"{limit:.6f}/{log.window}s"),) if limit else (),
    )
    latest, namings = {}, {}
    with TemporaryDirectory() as folder:
        path, rows = Path(folder) / "events.csv", log.rows.sort_values("time", kind="stable")
        rows = rows.assign(time=(rows.time * 1e6).round().astype(np.int64))
        csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), path)
        analysis = Analysis([str(path)], config, lambda _: None)
        with analysis.replay(Duration(f"{log.window // steps}s")) as replay:
            for reports, incidents, _ in replay:
                for each in incidents:
                    key = each.id, each.detected
                    if latest.get(key) is not each:
                        # Those who join an incident are named at the step that shows them.
                        time = reports[0].end if key in latest else each.detected
                        namings[key] = dict.fromkeys(each.users, time) | namings.get(key, {})
                        latest[key] = each
    return [
        Raised(latest[key], np.array(list(named), int), np.array(list(named.values()), float))
        for key, named in namings.items()
    ]


def namings_of(raised):
    """Return the users and the times of all these incidents together."""
    users = np.concatenate([np.zeros(0, int), *(each.users for each in raised)])
    return users, np.concatenate([np.zeros(0), *(each.times for each in raised)])
