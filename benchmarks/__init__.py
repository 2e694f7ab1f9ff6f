"""Measurements behind docs/performance.md. Run one on an idle machine with `python -m benchmarks.<name>`."""
