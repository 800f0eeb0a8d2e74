"""A watch's series, in memory and on disk."""
