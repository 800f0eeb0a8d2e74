"""Forecasts of many steps."""
