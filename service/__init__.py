"""The REST service around `adesn.core`: one folder a feature."""
