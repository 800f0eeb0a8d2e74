"""Level, trend and seasons: what is normal for this moment. Alerts and long forecasts read it."""
