"""Predictions and histories, from filters that are run again while a watcher looks on."""
