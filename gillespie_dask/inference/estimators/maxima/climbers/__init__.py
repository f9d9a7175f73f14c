"""The ways to take a start to its estimate. `Searcher` chooses one for a likelihood."""
