"""Whether the database's history of a watch still contains what is in memory.

A failover can lose commits, and other entries then take their numbers. So a watch's record says
how far each recent writer has got. A writer adds only to a history that holds all that it wrote
before, and so a history holds an entry exactly when it has that entry's writer as far or further.
"""

import secrets

import orjson

MOST_WRITERS = 16  # One that is forgotten costs its readers a reload, and nothing worse.


class Lineage:
    def __init__(self) -> None:
        self.writers = ""  # As stored, when memory was last level with the database.
        self._name = secrets.token_hex(6)
        self._signed: str | None = None

    def leads_to(self, stored: str) -> bool:
        if stored == self.writers or not self.writers:
            return True
        ours = _parse(self.writers)
        last = max(ours, key=ours.__getitem__)
        return _parse(stored).get(last, 0) >= ours[last]

    def sign(self, seq: int) -> str:
        """What to store with entry `seq`. Call `confirm` once that is committed."""
        if self._signed is not None:  # Others may have seen an entry that this writer has not.
            self._name = secrets.token_hex(6)
        writers = sorted((_parse(self.writers) | {self._name: seq}).items(), key=lambda w: -w[1])
        self._signed = orjson.dumps(dict(writers[:MOST_WRITERS])).decode()
        return self._signed

    def confirm(self) -> None:
        self.writers, self._signed = self._signed or self.writers, None


def _parse(writers: str) -> dict[str, int]:
    return orjson.loads(writers) if writers else {}
