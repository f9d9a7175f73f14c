"""The speed benchmark: `python -m benchmarks.speed`. docs/performance.md has the method."""
