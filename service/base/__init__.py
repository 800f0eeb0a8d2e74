"""What every part shares: errors, times, limits, settings, logs and the service's own metrics."""
