"""A new pod starts from what a sibling knows, and so is judged from its first row."""

import time
from collections.abc import Sequence

import numpy as np

from adesn.core import Model
from adesn.service.incidents.mutes import Rule, covered, matching
from adesn.service.storage.database import Sql
from adesn.service.watches.rows.kinds import means_the_same
from adesn.service.watches.rows.records import ROW
from adesn.service.watches.state import history, journal
from adesn.service.watches.state.fleet import CHUNK, Fleet


def find_heirs(fleet: Fleet) -> dict[int, int]:
    """For each new pod's slot, that of the sibling to start from.

    Pods that were there from the start may differ for good, so each of them learns for itself.
    """
    series, spec = fleet.series, fleet.spec
    new = np.flatnonzero(series["passing"] & (series["version"] == 0) & (series["rows"] > 0))
    if not len(new):
        return {}
    known = np.flatnonzero((series["version"] > 0) & np.isin(series["kin"], series["kin"][new]))
    known = known[~series["outdated"][known]]
    # The last of each kin is the best: a quiet one, which has seen the most.
    experience = series["rows"][known] + series["inherited_rows"][known]
    known = known[np.lexsort((series["serial"][known], experience, ~series["alert"][known]))]
    best = dict(zip(series["kin"][known].tolist(), known.tolist(), strict=True))
    heirs = {}
    for slot, kin in zip(new.tolist(), series["kin"][new].tolist(), strict=True):
        if (sibling := best.get(kin)) is not None and means_the_same(
            *series["kind"][[slot, sibling]]
        ):
            younger = series["first_time"][slot] - series["first_time"][sibling]
            if (
                series["inherited_rows"][sibling]
                or not younger < spec.min_history * spec.step_seconds / 2
            ):
                heirs[slot] = sibling
    return heirs


def inherit(
    sql: Sql, fleet: Fleet, number: int, rules: Sequence[Rule], lost: history.Lost
) -> dict[int, Model]:
    """Give a chunk's new pods their streams, and judge the rows that they have had."""
    heirs = {
        slot: sibling for slot, sibling in find_heirs(fleet).items() if slot // CHUNK == number
    }
    series, spec = fleet.series, fleet.spec
    stored = {n: journal.stored_models(sql, fleet, n) for n in {s // CHUNK for s in heirs.values()}}
    wanted = {
        int(series["serial"][slot]): history.latest(series[slot], spec.history) for slot in heirs
    }
    unsaved = bytes(fleet.chunks[number].unsaved_rows)
    past, models = history.read(sql, fleet.key, number, wanted, lost, unsaved), {}
    for slot, sibling in heirs.items():
        if (model := stored[sibling // CHUNK][sibling % CHUNK]) is None:
            continue
        one, other, own = series[slot], series[sibling], past[int(series["serial"][slot])]
        stream = fleet.streams[sibling].successor()
        stream.set_options(spec.stream_options())
        fleet.serve(slot, stream)
        models[slot] = model
        one["version"], one["inherited_rows"] = 1, other["rows"] + other["inherited_rows"]
        one["skill"], one["trained_at"], one["tried_at"] = (
            other["skill"],
            other["trained_at"],
            time.time(),
        )
        rows = np.empty(len(own), ROW)
        rows["slot"], rows["index"], rows["y"] = slot, own["index"], own["y"]
        windows = matching(rules, fleet.seen_as(fleet.keys[slot]))
        one["rows"] -= len(rows)
        if len(rows):
            fleet.step(rows, covered(windows, rows["index"] * spec.step_seconds + one["phase"]))
    return models
