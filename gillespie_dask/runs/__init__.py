"""Runs a job into memory or into a store. `ensemble` holds the job of an ensemble."""
