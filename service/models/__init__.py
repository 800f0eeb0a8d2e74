"""Model settings and their trained, numbered versions."""
