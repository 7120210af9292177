"""Fills in the settings of an analysis that names no fields, as `init` would propose them."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from crowdgauge.analysis.inputs import Input, chunks_of, name_of, table_of, with_formats
from crowdgauge.config.flags import flag_of
from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Chunk
from crowdgauge.errors import UserError
from crowdgauge.onboarding.fields import Proposal, propose
from crowdgauge.onboarding.sample import RECORDS, Sample, copy_of
from crowdgauge.sources.file_reader import FileReader

log = logging.getLogger(__name__)

_MOST_INPUTS = 20


def with_proposed_fields(inputs: Sequence[Input], config: Counting) -> tuple[Counting, str]:
    """Return the completed settings, and the flags that would give them."""
    files = with_formats(inputs[:_MOST_INPUTS], config)
    proposal = proposal_for(files, config)
    for doubt in proposal.doubts:
        log.warning("%s", doubt)
    settings = proposal.settings
    words = [word for name, value in settings.items() for word in (flag_of(name), value)]
    if settings["format"] == files[0][1]:
        del settings["format"]  # Each file keeps its own, as when an old one has another layout.
    return replace(config, **settings), shlex.join(words)


def proposal_for(files: Sequence[tuple[Input, str]], config: Counting) -> Proposal:
    """Go by the first records of the inputs that have the first one's format."""
    format_name, chunks = files[0][1], list[Chunk]()
    for partition, (source, name) in enumerate(files):
        room = RECORDS - sum(len(chunk.records) for chunk in chunks)
        if room and name == format_name:
            chunks += _first_records(source, name, partition, room)
    sample = Sample(format_name, 0, tuple(chunks))
    if not len(sample):
        raise UserError(
            f"{name_of(files[0][0]) if len(files) == 1 else 'the input'} has no records"
        )
    if format_name != "parquet":
        return propose(sample, config)
    found = propose(sample, replace(config, format="json"))
    found.settings["format"] = format_name
    return found


def _first_records(source: Input, format_name: str, partition: int, count: int) -> list[Chunk]:
    if isinstance(source, FileReader):
        return [source.first_records(count, format_name)]
    if format_name == "parquet":
        return [table_of(source).first_as_json(count)]
    taken = []
    with closing(chunks_of(source, format_name, (), partition)) as chunks:
        for _, chunk in chunks:
            taken.append(copy_of(chunk, slice(count)))
            count -= len(taken[-1].records)
            if not count or len(taken) == 4:  # So many hold plenty of even the longest records.
                break
    return taken
