"""The speed benchmark: `python -m benchmarks.speed`.

docs/validation/performance.md has the method.
"""
