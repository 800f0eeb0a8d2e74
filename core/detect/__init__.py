"""Bands and alerts."""
