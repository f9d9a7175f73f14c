"""`Maximize`: the values at which a likelihood is highest, and its profiles."""
