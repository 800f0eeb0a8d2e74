"""Uploaded time series."""
