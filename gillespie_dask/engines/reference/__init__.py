"""The NumPy engine: the readable definition of a path.

Begin with `engine.py` (the direct method) and `paths.py` (the state that it works on).
`binomial` and `hybrid` hold the other methods, and `filtering` the particle filter.

A *bank* is a group of paths that are simulated together. Each path has a fixed *row* in the bank
and its results, and a *column* in the working arrays for as long as it runs. A *channel* is a
reaction that fires at a rate. A *cause* is the number of anything that can change a path: the
channels come first, then the completions of delays and stays, and then the model's events.
"""
