"""Forecasts of many steps, from a session or from the end of training."""
