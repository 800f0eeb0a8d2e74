"""The kernel and its replies."""
