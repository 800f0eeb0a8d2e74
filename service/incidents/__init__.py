"""Incidents: unbroken runs of rows that alert."""
