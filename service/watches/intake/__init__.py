"""From decoded samples to a watch's log."""
