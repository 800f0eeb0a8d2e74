"""Kill servers and workers at random under load, and check what they keep."""
