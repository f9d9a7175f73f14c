"""Particle filters as a job, whose rows are independent filters."""
