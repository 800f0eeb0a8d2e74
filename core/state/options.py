"""What a stream may choose for itself: its band's coverage and when it alerts."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from adesn.core.numeric.memory import float_fields

# The options as kernels see them. direction is 1 for up, -1 for down and 0 for both, and a bound
# that is not set is infinite. A relative min_deviation is held as min_percent.
OPTIONS = float_fields(
    *("coverage", "sensitivity", "direction", "min_deviation", "valid_min", "valid_max"),
    *("min_percent", "accept_after_seconds"),
)
_NAMES = OPTIONS.names or ()
_DIRECTIONS = {"both": 0.0, "up": 1.0, "down": -1.0}

Distance = Annotated[float, Field(ge=0)]
Percentage = Annotated[str, Field(pattern=r"^[0-9]{1,6}(\.[0-9]{1,6})?%$")]


class StreamOptions(BaseModel):
    """Settings of the band and the alert."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    coverage: float = Field(
        default=0.99, ge=0.5, le=0.9999, description="The share of values that the band holds."
    )
    sensitivity: float = Field(
        default=1.0, ge=0.1, le=10, description="Above 1 alerts more readily, below 1 less."
    )
    direction: Literal["both", "up", "down"] = Field(
        default="both", description="Which departures from the expectation can alert."
    )
    min_deviation: Distance | Percentage = Field(
        default=0.0,
        description="A smaller departure never alerts. In the target's units, or as a share of "
        'the expected value, such as "20%".',
    )
    accept_after_seconds: float = Field(
        default=86400.0,
        gt=0,
        le=1e9,
        description="A change that has lasted this long is the new normal. Without a time axis, "
        "a row counts as 60 seconds.",
    )
    valid_min: float | None = Field(
        default=None, description="Forecasts stay at or above this, and a lower value alerts."
    )
    valid_max: float | None = Field(
        default=None, description="Forecasts stay at or below this, and a higher value alerts."
    )

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        low, high = self.valid_min, self.valid_max
        if low is not None and high is not None and low >= high:
            raise ValueError("valid_min must be less than valid_max")
        return self


def pack_options(options: StreamOptions) -> tuple[float, ...]:
    """An OPTIONS record."""
    least = options.min_deviation
    fields = vars(options) | {
        "min_deviation": 0.0 if isinstance(least, str) else least,
        "min_percent": float(least.removesuffix("%")) if isinstance(least, str) else 0.0,
        "direction": _DIRECTIONS[options.direction],
        "valid_min": -math.inf if options.valid_min is None else options.valid_min,
        "valid_max": math.inf if options.valid_max is None else options.valid_max,
    }
    return tuple(fields[name] for name in _NAMES)


def unpack_options(packed: tuple[float, ...]) -> StreamOptions:
    """The inverse of `pack_options`."""
    fields: dict[str, Any] = dict(zip(_NAMES, packed, strict=True))
    sign = fields["direction"]
    fields["direction"] = "up" if sign > 0 else "down" if sign < 0 else "both"
    for name, unset in (("valid_min", -math.inf), ("valid_max", math.inf)):
        fields[name] = None if fields[name] == unset else fields[name]
    if percent := fields.pop("min_percent"):
        fields["min_deviation"] = f"{percent:f}".rstrip("0").removesuffix(".") + "%"
    return StreamOptions(**fields)
