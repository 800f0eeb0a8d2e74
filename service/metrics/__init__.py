"""The language of monitoring systems: protocols, labels, selectors, queries and exposition."""
