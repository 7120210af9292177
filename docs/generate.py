"""Rewrites the JSON Schema and the tables in configuration.md: python docs/generate.py"""

import re
from pathlib import Path

from crowdgauge.config.model import Counting, Serving, Stream
from crowdgauge.config.schema import schema_text
from crowdgauge.config.settings import settings_of

DOCS = Path(__file__).parent
TABLES = {
    "source": settings_of(Stream, Counting),
    "counting": settings_of(Counting),
    "process": settings_of(Serving),
}


def row(name, setting):
    meaning = re.sub(r"\$\{.*?\}", r"`\g<0>`", setting.meta.description)
    if setting.kind is bool:
        value = "`true`"
    elif setting.is_mapping:
        value = "mapping"
    else:
        value = f"`[{setting.metavar}]`" if setting.is_list else f"`{setting.metavar}`"
        defaults = setting.default if setting.is_list else [setting.default]
        if default := ", ".join(f"`{each}`" for each in defaults or () if each is not None):
            meaning += f" (default {default})"
    cells = f"`{name}`", value, meaning
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(found):
    rows = [row(*each) for each in TABLES[found[1]].items()]
    head = [f"<!-- {found[1]} -->", "| Setting | Value | Meaning |", "|---|---|---|"]
    return "\n".join([*head, *rows, "<!-- end -->"])


def generated():
    """Each file's path, and the text that it should have."""
    page = DOCS / "configuration.md"
    text, count = re.subn(r"(?s)<!-- (\w+) -->.*?<!-- end -->", table, page.read_text())
    assert count == len(TABLES)
    return {page: text, DOCS / "crowdgauge.schema.json": schema_text()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
