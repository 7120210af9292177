"""What the story is doing at the end of a Report's window, and the truth of its forecasts."""

from msgspec import Struct

from crowdgauge.config.units import SECOND
from crowdgauge.report import Report
from crowdgauge.simulation.demo import SPEED
from crowdgauge.simulation.story import SCENES, Story

CLOCK = f"Time is simulated, and runs {SPEED} times as fast as yours."
_LEARNING = "crowdgauge is reading the simulated weeks before the story, to learn what is usual."


class Truth(Struct, frozen=True):
    """The true values of a Report's forecasts, from the simulator's rates and not its events."""

    audience: float
    new_users: float


class Narration(Struct, frozen=True):
    scenes: list[str]
    scene: int
    progress: float
    line: str
    truth: Truth
    clock: str = CLOCK


def narrate(story: Story, report: Report) -> Narration | None:
    if report.activity is None or report.start is None or report.end is None:
        return None
    start, end = round(report.start * SECOND), round(report.end * SECOND)

    def users_after(windows: float) -> float:
        return story.expected_users(start, end + round(windows * (end - start)))

    truth = Truth(users_after(report.activity.horizon_windows), users_after(1) - users_after(0))
    scene, progress = story.scene_at(end)
    line = _LEARNING if end < story.opening - 60 * SECOND else SCENES[scene].line
    return Narration([each.title for each in SCENES], scene, progress, line, truth)
