"""Probes and the service's own metrics."""
