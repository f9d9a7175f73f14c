"""Writes the source of the arithmetic that depends on a model.

`emitter` follows the interpreter's programs, and `arithmetic` spells each operation for scalars,
vectors or bounds. `direct_steps`, `binomial_steps` and `node_rates` put those lines into a module
for their method, and `history` is the memory that the direct steps work in. The source never holds
a user's text or the value of a parameter.
"""
