"""The binomial method: its engine and its kernels.

Counts and rates are the columns of a `sheet`, with a lane for each path. `firing` draws the
reactions of one step there.

`kernel` has two ways to take paths from step to step. In `marching` they keep in step from the bank
and back to it. Any others go `by_path`, where each is planned on its own.
"""
