"""Adaptive Deep Echo State Networks: arrays in, forecasts, bands and alerts out."""

from adesn.core.backtest import Backtest, BacktestReport, backtest
from adesn.core.engine.replies import Column, Step, Steps
from adesn.core.engine.thresholds import TimeToThreshold
from adesn.core.horizon.forecast import MAX_HORIZON, Crossing, Forecast
from adesn.core.model import Model
from adesn.core.numeric.errors import AdesnError, DataError, FormatError
from adesn.core.state.options import StreamOptions
from adesn.core.state.reasons import REASONS, SEVERITIES, Reason, Severity, explain
from adesn.core.state.report import Report
from adesn.core.state.series import Series
from adesn.core.state.spec import MAX_CANDIDATES, MAX_COLUMNS, MAX_LAYERS, MAX_NEURONS, Spec
from adesn.core.stream import Stream, advance, time_to_threshold
from adesn.core.training.fitting import MIN_ROWS, fit, fit_each, warm_up

__all__ = [
    "MAX_CANDIDATES",
    "MAX_COLUMNS",
    "MAX_HORIZON",
    "MAX_LAYERS",
    "MAX_NEURONS",
    "MIN_ROWS",
    "REASONS",
    "SEVERITIES",
    "AdesnError",
    "Backtest",
    "BacktestReport",
    "Column",
    "Crossing",
    "DataError",
    "Forecast",
    "FormatError",
    "Model",
    "Reason",
    "Report",
    "Series",
    "Severity",
    "Spec",
    "Step",
    "Steps",
    "Stream",
    "StreamOptions",
    "TimeToThreshold",
    "advance",
    "backtest",
    "explain",
    "fit",
    "fit_each",
    "time_to_threshold",
    "warm_up",
]
