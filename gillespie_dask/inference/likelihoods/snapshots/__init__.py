"""The likelihood of individuals that are each seen once, from the master equation."""
