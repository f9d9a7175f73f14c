"""The binomial method: its engine and its kernels.

`kernel` plans a step for each path of a crowd, and `streaks` takes it and as many more as it can.
Meanwhile the counts and rates are the columns of a `sheet`. `draws` fires the reactions of one
step, with the arithmetic of `columns` and `quantiles`, and `events` the simplest timed events.
"""
