"""Many models as one blob."""

from collections.abc import Sequence

import numpy as np

from adesn.core import Model
from adesn.core.state.codec import share_headers, shared_blobs
from adesn.service.storage.formats import WATCH_MODELS


def pack_models(models: Sequence[Model | None]) -> bytes:
    """Each set of reservoir matrices is written once, with the first model that has it."""
    owners: dict[str, int] = {}
    likes, exports = [], []
    for place, model in enumerate(models):
        like = place if model is None else owners.setdefault(model.matrices_id, place)
        likes.append(like)
        exports.append(b"" if model is None else model.export(matrices=like == place))
    return WATCH_MODELS.dump(
        {"likes": np.array(likes, np.int64), **share_headers("exports", exports)}
    )


def unpack_models(data: bytes, *, slim: bool) -> list[Model | None]:
    found = WATCH_MODELS.load(data)
    models: list[Model | None] = []
    for like, export in zip(found["likes"].tolist(), shared_blobs(found, "exports"), strict=True):
        owner = models[like] if like < len(models) else None
        models.append(Model.from_export(export, like=owner, slim=slim) if export else None)
    return models
