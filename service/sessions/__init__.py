"""Streams of rows, each with its own durable reservoir state."""
