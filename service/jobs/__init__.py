"""Background work: the records, the worker that runs them and its supervisor."""
