"""Reads data, and says what each of its values covers."""
