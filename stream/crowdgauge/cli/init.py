"""Sample a topic or a file, propose its user, time and symbol fields, and write a config."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from crowdgauge.cli.run import open_to_sample
from crowdgauge.config.flags import add_flags, given
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Counting, Stream
from crowdgauge.config.secrets import REFERENCE, scrubbed
from crowdgauge.decode.envelope import KEY
from crowdgauge.errors import UserError
from crowdgauge.onboarding.draft import config_text, without_secrets
from crowdgauge.onboarding.fields import Proposal, propose
from crowdgauge.onboarding.sample import take_sample
from crowdgauge.onboarding.trial import try_sample
from crowdgauge.onboarding.unnamed import proposal_for
from crowdgauge.printable import printable
from crowdgauge.sources.file_names import absolute, matches
from crowdgauge.sources.stream_format import likely_format
from crowdgauge.views.wording import rejections

EXAMPLES = (
    "crowdgauge init --kafka localhost:9092 --topic events",
    "crowdgauge init --file events.jsonl --symbol action --output events.yml",
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="crowdgauge.yml", help="default: crowdgauge.yml"
    )
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    add_flags(parser.add_argument_group("source"), Stream, besides=Counting)
    add_flags(parser.add_argument_group("anything given here is written as it is"), Counting)


def execute(arguments: argparse.Namespace) -> None:
    settings, out = given(arguments, Stream), Path(arguments.output)
    config = from_flags(settings, Stream)
    if os.path.lexists(out) and not arguments.force:
        raise UserError(f"{out} exists; add --force to replace it, or name another with --output")
    if any(Path(each.path).resolve() == out.resolve() for each in matches(config.files)):
        raise UserError(f"--output {out} is the input; name another file")
    if sys.stderr.isatty():
        print("Sampling records. The very first use takes longer, to compile.", file=sys.stderr)
    is_parquet = bool(config.files) and likely_format(config) == "parquet"
    proposal, findings = _from_parquet(config) if is_parquet else _from_sample(config, settings)
    settings = proposal.settings | settings
    settings.setdefault("name", _name_for(settings))
    if config.files:
        settings["file"] = [p if REFERENCE.search(p) else absolute(p) for p in settings["file"]]
    safe, variables = without_secrets(settings)
    text = config_text(safe, proposal.comments)
    try:
        with out.open("w" if arguments.force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"cannot write {out}: {error.strerror}") from None
    print(text)
    written = f"-c {shlex.quote(str(out))}"
    steps = [f"Next: crowdgauge check {written}", f"Then: crowdgauge run {written}"]
    if is_parquet:
        steps = [f"Next: crowdgauge analyze {written} {shlex.join(config.files)}"]
    notes = [
        f"Wrote {out}. {findings[0]}",
        *findings[1:],
        *proposal.doubts,
        *(f"A secret was left out of the file; set {name} to it." for name in variables),
        *steps,
    ]
    print("\n".join(printable(scrubbed(note)) for note in notes))


def _from_sample(config: Stream, settings: dict[str, Any]) -> tuple[Proposal, list[str]]:
    """Return a proposal that has passed its trial, and sentences on how the sample fared."""
    # A source refuses a stream with no fields, and none is known yet.
    sample = take_sample(replace(config, user=config.user or KEY), open_to_sample)
    if not sample.values(1):
        when = "a whole line has been written" if config.files else "some have come"
        raise UserError(f"there are no records to learn from yet; try again once {when}")
    proposal = propose(sample, config)
    if proposal.filter:
        proposal.settings["filter"] = [proposal.filter]
        proposal.comments["filter"] = ["Records with no user would raise an alert as rejected."]
    trial = try_sample(from_flags(proposal.settings | settings, Stream), sample)
    if trial.failure:
        chosen = ", ".join(f"{name} = {value}" for name, value in proposal.settings.items())
        raise UserError(f"with {chosen}, {trial.failure}")
    findings = [f"Of the sampled records: {trial.summary}.", *rejections(trial.records)]
    return proposal, [*findings, *filter(None, [sample.staleness(config)])]


def _from_parquet(config: Stream) -> tuple[Proposal, list[str]]:
    files = [(each.path, "parquet") for each in matches(config.files)]
    return proposal_for(files, config), ["Parquet cannot be followed, so it is for `analyze`."]


def _name_for(settings: dict[str, Any]) -> str:
    """The topic's or the file's, if that makes a plain label."""
    source = settings.get("topic", [Path(settings.get("file", [""])[0]).name.partition(".")[0]])[0]
    return source if re.fullmatch(r"\w[\w.-]*", source) else "default"
