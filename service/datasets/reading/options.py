"""What a user can say about a file when its content does not settle it."""

import codecs
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "d", "excel"]

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    time_column: str | None = Field(
        default=None,
        description="The column that holds the time, or `none` to take rows in file order.",
    )
    time_unit: TimeUnit | None = Field(
        default=None,
        description="What a numeric time counts since 1970; `excel` is a spreadsheet's day number.",
    )
    date_order: DateOrder | None = Field(
        default=None, description="The order of day, month and year in a date like 01/02/2024."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. The other one then separates thousands."
    )
    missing: str | None = Field(
        default=None,
        description="More marks for a missing value, separated by `|`, such as `-200|offline`. "
        "When given, even empty, no number is taken for such a mark unless it is listed.",
    )
    series_column: str | None = Field(
        default=None,
        description="In a long-form file, the columns that tell the series apart, separated by "
        "`|`, or `none` to keep the rows together.",
    )
    delimiter: str | None = Field(
        default=None,
        pattern=r"^([\t !#-/:-@\[-`{-~]|tab|semicolon|pipe|comma|space)$",
        description="What separates cells: a punctuation mark, or `comma`, `semicolon`, `tab`, "
        "`pipe` or `space`.",
    )
    header: bool | None = Field(
        default=None,
        description="Whether a row names the columns. Without one they are `column_1`, "
        "`column_2` and so on.",
    )
    encoding: str | None = Field(
        default=None, max_length=40, description="The text encoding, such as `cp1251`."
    )
    sheet: str | None = Field(
        default=None,
        max_length=100,
        pattern=r"^[^\x00]*$",
        description="The name of a workbook's sheet. By default, the one with the most numbers.",
    )

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            b"0000".decode(name, "replace")
        except (LookupError, ValueError):
            raise ValueError("not a known text encoding; try utf-8, utf-16 or cp1252") from None
        return codecs.lookup(name).name
