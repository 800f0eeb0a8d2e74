"""Replay of a dataset through a trained model."""
