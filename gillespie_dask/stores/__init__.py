"""The calls that take a store of any kind: `open`, `resume`, `status` and `verify`."""
