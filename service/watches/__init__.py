"""Watches: metrics in from monitoring systems, and a forecast, band and alert out for each."""
