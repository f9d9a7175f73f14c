"""The distributions that a model can draw from, and the random streams behind them."""
