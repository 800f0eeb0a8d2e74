"""What a watch is told to do, whether by the config file or over HTTP."""

import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from adesn.core import MIN_ROWS, Spec, StreamOptions
from adesn.service.base.errors import explain
from adesn.service.base.schemas import Name
from adesn.service.metrics.exposition import OUTPUTS
from adesn.service.metrics.labels import NAME, Labels, label_name
from adesn.service.metrics.selectors import Selector

TARGET = "y"

_DAY = 86_400
# How long a series that has stopped is kept, unless the watch says.
ENDED_SECONDS, SILENT_SECONDS = 3 * _DAY, 30 * _DAY
_MODEL_OPTIONS = {"layers", "units", "leak_rates", "eta", "seed", "timezone"}
# With another value of any of these, the rows that a watch has gathered would mean something else.
ROW_OPTIONS = ("step_seconds", "kind", "query", "aggregate", "by", "without")

Preset = Literal["traffic", "errors", "latency", "saturation"]
PRESETS: dict[Preset, dict[str, Any]] = {
    "traffic": {"direction": "down", "min_deviation": "20%", "valid_min": 0.0},
    "errors": {"direction": "up", "min_deviation": "100%", "valid_min": 0.0},
    "latency": {"direction": "up", "min_deviation": "50%", "valid_min": 0.0},
    "saturation": {"direction": "up", "min_deviation": "10%", "valid_min": 0.0},
}

LabelNames = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=64),
    AfterValidator(lambda names: sorted(set(map(label_name, names)))),
]


class WatchSpec(StreamOptions):
    model_config = ConfigDict(
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"name": "load", "selector": 'node_load1{job="node"}'}]},
    )

    name: Name
    selector: str | None = Field(
        None, max_length=4096, description="Picks from the samples that are written to ADESN."
    )
    query: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="Instead of a selector: PromQL, asked of the configured Prometheus each step.",
    )
    step_seconds: float = Field(
        60.0,
        ge=0.1,
        le=_DAY,
        description="One row a step. Make it a multiple of the scrape interval.",
    )
    kind: Literal["auto", "gauge", "counter"] = Field(
        "auto", description="Counters become rates. `auto` goes by the metric's type or name."
    )
    aggregate: Literal["sum", "mean", "max"] | None = Field(
        None, description="Makes one series of many, as samples arrive. Counters count as rates."
    )
    by: LabelNames | None = Field(None, description="The labels that an aggregate keeps.")
    without: LabelNames | None = Field(None, description="Or those that it leaves out.")
    min_history: int = Field(
        120, ge=MIN_ROWS, le=50_000, description="Rows before the first training."
    )
    history: int = Field(
        4_320, ge=MIN_ROWS, le=50_000, description="Steps kept to train and chart."
    )
    retrain_seconds: float | None = Field(
        _DAY, ge=1, description="How often a challenger is tried. Null turns all retraining off."
    )
    preset: Preset | None = Field(None, description="Sound alert options for a kind of metric.")
    threshold: float | None = Field(None, description="Asks how soon each series will reach this.")
    max_series: int = Field(10_000, ge=1, le=1_000_000)
    silent_after_seconds: float | None = Field(
        None, gt=0, description="By default three of the series' intervals, and 120 at least."
    )
    drop_after_seconds: float | None = Field(
        None, gt=0, description="Silence after which a series is deleted: 30 days, or 3 if ended."
    )

    timezone: str = Field("UTC", description="The zone whose days and weeks the series follow.")
    layers: int | None = None
    units: int | None = None
    leak_rates: list[float] | None = None
    eta: list[float] | None = None
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        preset: Any = given.get("preset") if isinstance(given, dict) else None
        return PRESETS[preset] | given if preset in get_args(Preset) else given

    @model_validator(mode="after")
    def _check_watch(self) -> Self:
        if (self.selector is None) == (self.query is None):
            raise ValueError("give either `selector` or `query`")
        if self.selector is not None and Selector(self.selector).metric in OUTPUTS:
            raise ValueError("the selector names ADESN's own output, which cannot be watched")
        if self.query is not None and (self.kind == "counter" or "\0" in self.query):
            raise ValueError("a query must be PromQL that gives gauges; put rate() in it")
        if self.aggregate and self.query:
            raise ValueError("`aggregate` goes with a selector; a query can say sum by (...)")
        if (self.by is not None) + (self.without is not None) > bool(self.aggregate):
            raise ValueError("give `aggregate`, and at most one of `by` and `without`")
        if self.min_history > self.history:
            raise ValueError("`min_history` must not be more than `history`")
        try:
            self.model_spec()
        except ValidationError as error:
            raise ValueError(explain(error.errors()).detail) from None
        return self

    def model_spec(self) -> Spec:
        names = _MODEL_OPTIONS | set(StreamOptions.model_fields)
        given = self.model_dump(include=names, exclude_none=True)
        return Spec(targets=[TARGET], step_seconds=self.step_seconds, **given)

    @property
    def approach(self) -> Literal["up", "down"]:
        """The way in which its series reach the `threshold`."""
        return "down" if self.direction == "down" else "up"

    def stream_options(self) -> StreamOptions:
        return StreamOptions(**self.model_dump(include=set(StreamOptions.model_fields)))

    def model_digest(self) -> int:
        """Changes when the model's options do."""
        given = self.model_dump_json(include=_MODEL_OPTIONS, exclude_defaults=True)
        return zlib.crc32(given.encode())

    def changed(self, fields: Mapping[str, Any]) -> "WatchSpec":
        """With other values of some fields. A new preset also brings the options that it sets."""
        kept = self.model_dump()
        if fields.get("preset", self.preset) != self.preset:
            for preset in filter(None, (self.preset, fields["preset"])):
                kept = {name: value for name, value in kept.items() if name not in PRESETS[preset]}
        # Of two fields that exclude each other, the one that is named replaces the other.
        for pair in ({"selector", "query"}, {"by", "without"}):
            if any(fields.get(name) is not None for name in pair):
                kept |= dict.fromkeys(pair)
        try:
            return WatchSpec.model_validate(kept | dict(fields))
        except ValidationError as error:
            raise explain(error.errors()) from None

    def other_rows(self, other: "WatchSpec") -> list[str]:
        """The options by which rows that were gathered under `other` mean something else."""
        return [name for name in ROW_OPTIONS if getattr(self, name) != getattr(other, name)]

    def aggregate_labels(self, labels: Labels) -> Labels:
        """The labels of the aggregate that a series belongs to. The metric's name is kept."""

        def kept(name: str) -> bool:
            return name in (self.by or ()) if self.without is None else name not in self.without

        return {name: value for name, value in labels.items() if name == NAME or kept(name)}
