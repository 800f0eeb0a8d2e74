"""What to train: the columns, the reservoir's shape and the search."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from adesn.core.state.options import StreamOptions

MAX_COLUMNS = 64
MAX_LAYERS = 32
MAX_NEURONS = 4096
MAX_CANDIDATES = 64

Name = Annotated[str, Field(min_length=1, max_length=1024)]


class Spec(StreamOptions):
    """A model's settings. Only `targets` is needed."""

    targets: list[Name] = Field(
        min_length=1, max_length=MAX_COLUMNS, description="The columns to predict."
    )
    inputs: list[Name] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_COLUMNS,
        description="The columns that the model sees. The targets, by default.",
    )
    profile: Literal["auto", "paper"] = Field(
        default="auto",
        description="`auto` is made for real data; `paper` is the published model, unchanged.",
    )
    layers: int | None = Field(
        default=None, ge=1, le=MAX_LAYERS, description="Layers in the reservoir; 10 by default."
    )
    units: int | None = Field(
        default=None, ge=1, le=MAX_NEURONS, description="Neurons in each layer; 50 by default."
    )
    leak_rates: list[Annotated[float, Field(gt=0, le=1)]] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_LAYERS,
        description="For each layer, the share of a neuron's state that a step replaces.",
    )
    eta: list[Annotated[float, Field(ge=0, lt=1)]] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_CANDIDATES,
        description="The attenuations to try. `[0]` turns the adaptation off.",
    )
    mixer: bool = Field(
        default=True,
        description="Whether `auto` keeps adapting as rows arrive, by correcting its readout and "
        "blending it with simpler forecasts.",
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="Fixes the random matrices.")
    validation_fraction: float = Field(
        default=0.25,
        ge=0.05,
        le=0.5,
        description="The last part of each series, on which settings are chosen.",
    )
    timezone: str = Field(
        default="UTC",
        max_length=64,
        description="The IANA zone that seasons follow, and of times written without an offset.",
    )
    step_seconds: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e10,
        description="The time between rows. Inferred from the data by default.",
    )

    @field_validator("targets", "inputs")
    @classmethod
    def _check_distinct(cls, names: list[str] | None) -> list[str] | None:
        for index, name in enumerate(names or ()):
            if names and name in names[:index]:
                raise ValueError(f"the column {name!r} is named twice")
        return names

    @field_validator("timezone")
    @classmethod
    def check_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"{name!r} is not a time zone; use a name such as 'UTC' or 'Europe/Paris'"
            ) from None
        return name

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        layers, units = self.reservoir_shape
        if self.leak_rates and len(self.leak_rates) != layers:
            raise ValueError(f"leak_rates needs one rate for each of the {layers} layers")
        if layers * units > MAX_NEURONS:
            raise ValueError(
                f"{layers} layers of {units} units are {layers * units} neurons, "
                f"and the limit is {MAX_NEURONS}"
            )
        if len(self.columns) > MAX_COLUMNS:
            raise ValueError(f"inputs and targets together may name {MAX_COLUMNS} columns at most")
        return self

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.inputs or self.targets)

    @property
    def columns(self) -> tuple[str, ...]:
        """The order of a row: the inputs, then the targets that are not inputs."""
        return tuple(dict.fromkeys((*self.input_names, *self.targets)))

    @property
    def reservoir_shape(self) -> tuple[int, int]:
        """Layers, and units in each."""
        return self.layers or len(self.leak_rates or ()) or 10, self.units or 50
