"""Takes several groups through each stage of their reports together.

A report runs more code than the processor's caches hold. One stage's code fits, so running it for
group after group saves about a third of the time.
"""

from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Stages: TypeAlias = Generator[None, None, T]  # It yields between stages, and returns its result.

MOST_TOGETHER = 24  # groups; more would save little, and hold more fits in memory


def together(jobs: Sequence[Stages[T]]) -> list[T]:
    """Run one stage of each job in turn until all have ended, and return their results in order."""
    results: dict[int, T] = {}
    while len(results) < len(jobs):
        for number, job in enumerate(jobs):
            if number not in results:
                try:
                    next(job)
                except StopIteration as end:
                    results[number] = end.value
    return [results[number] for number in range(len(jobs))]


def alone(job: Stages[T]) -> T:
    """Run all the stages of one job, and return its result."""
    return together([job])[0]
