"""Thin decoders, each of which turns a request's body into a `Batch` of samples."""
