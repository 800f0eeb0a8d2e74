"""Forecasting with Adaptive Deep Echo State Networks: arrays in, arrays out."""
