"""Compilation, raw memory, SIMD and errors. Nothing here knows about forecasting."""
