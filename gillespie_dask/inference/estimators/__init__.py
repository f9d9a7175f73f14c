"""The estimators, which try values in a likelihood."""
