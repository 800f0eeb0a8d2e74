"""What training found."""

from pydantic import BaseModel, ConfigDict, Field


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Candidate(_Frozen):
    """One η and the readout's error with it on the validation part.

    With several targets, `auto` averages their errors after scaling each to the first's spread.
    """

    eta: float
    rmse: float
    mae: float
    saturated: int = Field(description="Saturated neurons when the adaptation ended.")


class Errors(_Frozen):
    """One-step errors on the validation part, beside those of repeating the last value."""

    mae: float
    rmse: float
    last_value_mae: float
    last_value_rmse: float


class Report(_Frozen):
    """A training report."""

    eta: float = Field(description="The attenuation that was chosen.")
    search: list[Candidate]
    gains: list[float] = Field(description="Each layer's input gain.")
    leak_rates: list[float]
    saturated_before: list[int] = Field(description="Saturated neurons in each layer at η = 0.")
    saturated_after: list[int] = Field(description="The same with the chosen gains.")
    readout_weight: list[float] = Field(description="Mean absolute readout weight of each layer.")
    validation: dict[str, Errors]
    rows: int = Field(description="Rows used, the validation part among them.")
    validation_rows: int
    first_time: float | None = Field(description="Of the rows used, in epoch seconds.")
    last_time: float | None
    step_seconds: float | None
    seasons: list[float] = Field(description="The period of each season, in steps.")
    notes: list[str]
