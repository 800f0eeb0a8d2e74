"""Standard input, which may be a finished file or a live pipe."""

import codecs
import io
import os
import select
import time
from collections.abc import Iterator

PATIENCE_SECONDS = 1
BLOCK = 2**16


def opening(most_bytes: int) -> tuple[bytes, bool]:
    """The start of the input, and whether that is all. Only time spent waiting counts."""
    content, patience = bytearray(os.read(0, BLOCK)), float(PATIENCE_SECONDS)
    while len(content) <= most_bytes:
        if not select.select([0], [], [], 0)[0]:
            began = time.monotonic()
            if patience <= 0 or not select.select([0], [], [], patience)[0]:
                break
            patience -= time.monotonic() - began
        if not (block := os.read(0, BLOCK)):
            return bytes(content), True
        content += block
    return bytes(content), False


def arriving_lines(start: bytes, ended: bool) -> Iterator[list[str]]:
    """Whatever lines have arrived, so that a backlog goes in batches and a live row at once."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    backlog, unfinished = io.BytesIO(start), ""
    while block := backlog.read(BLOCK) or (b"" if ended else os.read(0, BLOCK)):
        *lines, unfinished = (unfinished + decoder.decode(block)).split("\n")
        yield lines
    yield [unfinished + decoder.decode(b"", final=True)]
