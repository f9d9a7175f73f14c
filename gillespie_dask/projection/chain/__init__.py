"""The Markov chain of a model: its states, and the rates and jumps that lead between them."""
