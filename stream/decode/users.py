"""Turns the text of the user field into the id that is counted."""

import numpy as np

from stream.config.model import Counting
from stream.decode.text import Text

_PLACEHOLDERS = Text.of([b"-", b"null", b"undefined"])


class UserReader:
    def __init__(self, config: Counting, format_name: str) -> None:
        self._placeholders = _PLACEHOLDERS.keys()

    def read(self, users: Text) -> Text:
        """Return each record's id, which is empty if the record names no user."""
        keys = users.keys()
        nobody = np.isin(keys, self._placeholders)
        return Text(users.data, users.starts, np.where(nobody, users.starts, users.ends), keys)
