"""Turns a problem's equations into the tables that the integrator reads."""
