"""The binomial method: its engine and its kernels.

Counts and rates are the columns of a `sheet`, with a lane for each path. `draws` fires the
reactions of one step there, with the arithmetic of `chances` and `quantiles`, and with `flows`,
`counts` and `limits` for those that are not plain hazards.

`kernel` has two ways to take paths from step to step. In `marches` they keep in step from the bank
and back to it, and `rows`, `events` and `noise` work on columns too. Any others go by `paths`,
which plans each on its own, with the help of `streaks` and `path_work`.
"""
