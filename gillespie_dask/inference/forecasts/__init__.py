"""An ensemble as a forecast: its scores against data, and its file for a forecast hub."""
