"""What models and streams are made of: settings, time, layouts in memory, stored formats."""
