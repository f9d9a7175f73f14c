"""The integrator: explicit steps, implicit ones where those are held back, and their control.

Stores must replay, so any change to its arithmetic or its constants is a new revision.
"""
