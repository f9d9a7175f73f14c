"""The master equation, by finite state projection (Munsky and Khammash, 2006).

A *state* here is one row of counts, with the value of any parameter that differs between paths. A
*law* gives each state a probability. Only the states within a *box* of counts are listed, and the
probability that leaves them is *lost*. The box grows whenever too much would be.
"""
