"""What a training job leaves for the server to take in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adesn.core import Model
from adesn.core.state.fields import blank_record, load_records
from adesn.service.storage.formats import WATCH_TRAINING
from adesn.service.watches.rows.records import Records
from adesn.service.watches.state.history import BLANK_PAST
from adesn.service.watches.state.packing import pack_models, unpack_models

JOB_KIND = "watch"

OUTCOME = np.dtype(
    [
        ("slot", "i8"),
        ("serial", "i8"),
        ("backfilled", "?"),
        ("tried", "?"),
        ("challenger_mae", "f8"),
        ("incumbent_mae", "f8"),
    ]
)


@dataclass
class TrainingResult:
    """`outcomes`, `failures` and `models` have an entry for each series of the job."""

    model_digest: int
    outcomes: Records
    failures: list[str]
    models: list[Model | None]
    backfill: Records

    def dump(self) -> bytes:
        failures = [failure.encode() for failure in self.failures]
        packed = {"failures": failures, "models": [pack_models(self.models)]}
        return WATCH_TRAINING.dump(vars(self) | packed)

    @classmethod
    def load(cls, data: bytes) -> Self:
        found = WATCH_TRAINING.load(data)
        blank = blank_record(OUTCOME, ("challenger_mae", "incumbent_mae"))
        return cls(
            model_digest=found["model_digest"],
            outcomes=load_records(found, "outcomes", blank),
            failures=[failure.decode() for failure in found["failures"]],
            models=unpack_models(found["models"][0], slim=False),
            backfill=load_records(found, "backfill", BLANK_PAST),
        )
