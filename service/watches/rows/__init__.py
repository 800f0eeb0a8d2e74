"""From samples to rows, as functions of arrays: no database, clock or model."""
