"""Datasets' records and files."""

import time
from collections.abc import Mapping, Sequence

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from adesn.core import Series
from adesn.service.base.errors import Invalid, NotFound, listed, quoted
from adesn.service.base.schemas import MAX_INT, Page, Paging
from adesn.service.datasets import parquet
from adesn.service.datasets.schemas import Column, Dataset
from adesn.service.datasets.tables import datasets
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files


class Datasets:
    def __init__(self, database: Database, files: Files) -> None:
        self._database = database
        self._files = files

    def add(self, dataset: Dataset, series: Series, job: str | None = None) -> None:
        file, content = dataset_file(dataset.id), parquet.encode(series)
        description = dataset.model_dump(exclude={"id", "created_at"})
        with self._files.storing(file, content, self._database) as connection:
            record = {"id": dataset.id, "created_at": time.time(), "description": description}
            connection.execute(datasets.insert().values(**record, job=job))

    def get(self, dataset_id: str) -> Dataset:
        with self._database.read() as connection:
            found = connection.execute(datasets.select().where(datasets.c.id == dataset_id))
            row = found.mappings().first()
        if row is None:
            raise _missing(dataset_id)
        return _dataset(row)

    def uploads(self, paging: Paging) -> Page[Dataset]:
        query = datasets.select().where(datasets.c.job.is_(None))
        with self._database.read() as connection:
            return paging.page(connection, query.order_by(datasets.c.created_at.desc()), _dataset)

    def series(
        self, dataset: Dataset, names: Sequence[str], offset: int = 0, limit: int = MAX_INT
    ) -> Series:
        require_columns(dataset, names)
        with self._files.open(dataset_file(dataset.id)) as file:
            return parquet.decode(file, list(dict.fromkeys(names)), offset, limit)

    def delete(self, dataset_id: str) -> None:
        if not self._delete(datasets.c.id == dataset_id):
            raise _missing(dataset_id)

    def delete_made_by(self, jobs: Sequence[str]) -> None:
        self._delete(datasets.c.job.in_(jobs))

    def _delete(self, which: sa.ColumnElement[bool]) -> int:
        with self._database.write() as connection:
            gone = connection.scalars(datasets.delete().where(which).returning(datasets.c.id)).all()
        self._files.delete(*map(dataset_file, gone))
        return len(gone)


def require_columns(dataset: Dataset, names: Sequence[str]) -> None:
    known = [column.name for column in dataset.columns]
    for name in names:
        if name in known:
            continue
        why = "."
        if name in dataset.dropped:
            why = f", which was dropped: {dataset.dropped[name].rstrip('.')}."
        elif name == dataset.time_column:
            why = ", which is its time axis."
        raise Invalid(
            f"Dataset {dataset.id} has no values in a column {quoted(name)}{why} "
            f"Its columns of numbers are {listed(known)}."
        )


def describe_columns(
    values: Mapping[str, NDArray[np.float64]], units: Mapping[str, str]
) -> list[Column]:
    def describe(name: str, column: NDArray[np.float64]) -> Column:
        missing = int(np.isnan(column).sum())
        empty = missing == len(column)
        low, high = (None, None) if empty else (np.nanmin(column), np.nanmax(column))
        return Column(name=name, unit=units.get(name), missing=missing, min=low, max=high)

    return [describe(name, column) for name, column in values.items()]


def _dataset(row: sa.RowMapping) -> Dataset:
    return Dataset(id=row["id"], created_at=row["created_at"], **row["description"])


def dataset_file(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.parquet"


def _missing(dataset_id: str) -> NotFound:
    return NotFound(f"There is no dataset {quoted(dataset_id)}. GET /v1/datasets lists them.")
