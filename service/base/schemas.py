"""Pieces of the request and reply schemas of several features."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError

from adesn.core import StreamOptions
from adesn.service.base.clock import HOW_TO_SEND
from adesn.service.base.errors import explain

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,127}"
NAME_PATTERN = f"^{NAME}$"
MAX_INT = 2**31 - 1

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
VersionNumber = Annotated[int, Field(ge=1, le=MAX_INT)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
# One message for a bad time, in place of one for each member of the union.
_ONE_ERROR = {"custom_error_type": "time", "custom_error_message": HOW_TO_SEND}
Time = Annotated[
    Annotated[
        Number | Annotated[str, Field(max_length=64)],
        GetPydanticSchema(lambda source, build: {**build(source), **_ONE_ERROR}),
    ]
    | None,
    Field(description="RFC 3339 or epoch seconds. Without it, a row is the next step."),
]
Item = TypeVar("Item")


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Overrides(StreamOptions):
    """A request in which any band or alert option that is given replaces the model's."""

    def over(self, base: StreamOptions) -> StreamOptions:
        names = set(StreamOptions.model_fields)
        given = self.model_dump(include=names, exclude_unset=True)
        try:
            return StreamOptions(**base.model_dump(include=names) | given)
        except ValidationError as error:
            raise explain(error.errors()) from None


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    next_offset: int | None = Field(description="The `offset` of the next page; null on the last.")


class Paging(RequestBody):
    offset: int = Field(0, ge=0, le=MAX_INT)
    limit: int = Field(100, ge=1, le=1000)

    def page(
        self,
        connection: sa.Connection,
        query: sa.Select[*tuple[Any, ...]],
        build: Callable[[sa.RowMapping], Item],
    ) -> Page[Item]:
        count = query.with_only_columns(sa.func.count(), maintain_column_froms=True).order_by(None)
        total = connection.execute(count).scalar_one()
        rows = connection.execute(query.offset(self.offset).limit(self.limit)).mappings()
        return self.page_of([build(row) for row in rows], total)

    @property
    def window(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def page_of(self, items: list[Item], total: int) -> Page[Item]:
        """The page that holds the `window` of `total` items."""
        end = self.window.stop
        return Page(items=items, total=total, next_offset=end if end < total else None)
