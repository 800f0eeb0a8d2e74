"""Incidents of sessions and watches alike: their store, groups, mutes and notifications."""
