"""Lays out the states and the timetable that paths start with."""
