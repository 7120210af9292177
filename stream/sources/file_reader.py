"""One open file, read as Chunks of whole records."""

import codecs
import gzip
import io
import os
import re
import select
import stat
import sys
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from stream.decode.batch import Chunk
from stream.decode.outcomes import MAX_RECORD_BYTES, Outcome
from stream.decode.text import Text
from stream.errors import UserError
from stream.sources.framing import cut, framing_of
from stream.sources.source import CHUNK_BYTES, CHUNK_RECORDS
from stream.state.format import State

_EXTENSIONS = {"csv": "csv", "tsv": "csv", "txt": "text", "log": "combined"}
_HEAD_BYTES = 2**16
_KNOWN_BY = 4096
_TOO_LARGE = np.uint8(Outcome.TOO_LARGE)
_NOT_TEXT = {
    b"\x1f\x8b": "is gzipped; give it a name that ends in .gz, or pipe it through zcat",
    b"PK\x03\x04": "is a zip archive or a workbook; unpack it, or save it as CSV",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; pipe it through zstdcat",
    codecs.BOM_UTF16_LE: "is UTF-16; save it as UTF-8, or pipe it through iconv -f UTF-16",
    codecs.BOM_UTF16_BE: "is UTF-16; save it as UTF-8, or pipe it through iconv -f UTF-16",
}


def format_of(path: str) -> str:
    """By extension: access.log.2.gz and access_log-20240101 are logs. A log of JSON is JSON."""
    name = re.sub(r"([.-][\d-]+)?(\.gz)?$", "", Path(path).name.lower())
    named = _EXTENSIONS.get(re.split(r"[._]", name)[-1], "json")
    if named == "combined" and Path(path).is_file():
        with closing(FileReader(path, named)) as reader:
            chunk = reader.next_chunk()
            starts = chunk.records.data[chunk.records.starts] if chunk else b""
            if 2 * bytes(starts).count(b"{") > len(starts):
                return "json"
    return named


class FileReader:
    """`offset` counts the (decompressed) bytes handed over so far, always whole records."""

    def __init__(self, path: str, format_name: str, partition: int = 0) -> None:
        self.path, self.format, self._partition = path, format_name, partition
        try:
            self.raw = (
                io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
            )
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        self._opened = os.fstat(self.raw.fileno())
        self.regular = stat.S_ISREG(self._opened.st_mode)
        self.gzipped = path.lower().endswith(".gz")
        self._bytes = gzip.GzipFile(fileobj=self.raw) if self.gzipped else self.raw
        self.offset = 0
        self.framing: int | None = None
        self._drained = False
        self._backed_up = False  # the last Chunk was full, so more whole records may be pending
        self.head = b""  # its first bytes, by which it is known under another name
        self._opens_file = True
        self._skipping = False  # the rest of a record that was too long
        self._pending = memoryview(bytearray())

    @property
    def at_end(self) -> bool:
        return self._drained and not self._backed_up

    def read(self, timeout: float, may_grow: bool = False) -> Chunk | None:
        """None if no whole record is ready. If the file `may_grow`, half a line is kept back."""
        if not self._backed_up:
            self._fill(CHUNK_BYTES, timeout)
        final, self._backed_up = self._drained and not may_grow, False
        if self._skipping:
            line_break = re.search(rb"[\r\n]", self._pending)
            self._skipping = line_break is None
            self._drop(line_break.end() if line_break else len(self._pending))
        if self.framing is None:
            self._read_head(final)
        if self.framing is None or not self._pending:
            return None
        records, used = cut(np.frombuffer(self._pending, np.uint8), self.framing, final)
        outcomes = (records.lengths > MAX_RECORD_BYTES) * _TOO_LARGE
        if not used and len(self._pending) > MAX_RECORD_BYTES:
            records, outcomes = Text.of([b""]), np.array([_TOO_LARGE])
            used, self._skipping = len(self._pending), True
        self._drop(used)
        self._backed_up = len(records) == CHUNK_RECORDS
        if not len(records):
            return None
        opens_file, self._opens_file = self._opens_file, False
        partitions = np.full(len(records), self._partition, np.int32)
        times = np.full(len(records), time.time_ns() // 1000)
        return Chunk(records, partitions, times, outcomes, opens_file)

    def next_chunk(self) -> Chunk | None:
        """Waits for it. None at the end of the file."""
        while (chunk := self.read(1.0)) is None and not self.at_end:
            pass
        return chunk

    def position(self) -> State:
        return {
            "inode": self._opened.st_ino,
            "modified": self._opened.st_mtime_ns,
            "head": self.head,
            "offset": self.offset,
            "framing": self.framing,
            "opens_file": self._opens_file,
            "skipping": self._skipping,
        }

    def learn_head(self) -> None:
        """Before the first read, so that even a position at its start can be found again."""
        with suppress(OSError, EOFError, zlib.error):
            self.head = self._bytes.read(_KNOWN_BY) or b""
        self._bytes.seek(0)

    def resume(self, position: State) -> bool:
        """Go on from there, if this is that file or a copy of it. Before the first read."""
        head, offset = position["head"], position["offset"]
        try:
            if self._bytes.read(len(head)) != head:
                return False
            self._bytes.seek(max(offset - 1, 0))
            if offset and not self._bytes.read(1):
                return False
        except (OSError, EOFError, zlib.error):
            return False
        self.head, self.offset, self.framing = head, offset, position["framing"]
        self._opens_file, self._skipping = position["opens_file"], position["skipping"]
        return True

    def was_truncated(self) -> bool:
        """Even if it has grown past our place again since."""
        number = self.raw.fileno()
        shorter = os.fstat(number).st_size < self.raw.tell()
        return shorter or os.pread(number, len(self.head), 0) != self.head

    def close(self) -> None:
        self.raw.close()

    def _read_head(self, final: bool) -> None:
        head = bytes(self._pending[:_HEAD_BYTES])
        for magic, cause in _NOT_TEXT.items():
            if head.startswith(magic):
                raise UserError(f"{self.path} {cause}")
        text = head.removeprefix(codecs.BOM_UTF8)
        if (
            final
            or len(head) == _HEAD_BYTES
            or re.search(rb"[^\s\[{].*[\r\n]", text[:4096])
            or len(text) > 4096
        ):
            self._drop(len(head) - len(text))
            self.framing = framing_of(self.format, text)

    def _drop(self, used: int) -> None:
        self._pending = self._pending[used:]
        self.offset += used

    def _fill(self, wanted: int, timeout: float) -> None:
        """Read up to `wanted` more bytes. A pipe is waited for only while it has given none.

        The buffer is a new one, since the last Chunk still points into the old one.
        """
        kept = len(self._pending)
        buffer = np.empty(kept + wanted, np.uint8).data
        buffer[:kept] = self._pending
        size, self._drained = kept, False
        try:
            while size < len(buffer) and not self._drained:
                wait = timeout if size == kept else 0.002
                if not self.regular and not select.select([self.raw], [], [], wait)[0]:
                    break
                got = self._bytes.readinto(buffer[size:]) or 0
                size, self._drained = size + got, not got
        except EOFError:
            raise UserError(
                f"{self.path} is cut short; fetch it again, or pipe it through zcat"
            ) from None
        except (OSError, zlib.error) as error:
            raise UserError(f"cannot read {self.path}: {error}") from None
        self._pending = buffer[:size]
        if self.offset <= len(self.head) < _KNOWN_BY:
            longer = (self.head[: self.offset] + self._pending[:_KNOWN_BY])[:_KNOWN_BY]
            self.head = longer if longer.startswith(self.head) else self.head
