"""The wiring. Only this part knows every feature: the server, the worker, health and backup."""
