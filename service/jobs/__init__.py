"""Background work: its records, its queue, and one attempt at a job."""
