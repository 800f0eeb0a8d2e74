"""What a prediction looks like to a client, for sessions, versions and watches alike."""
