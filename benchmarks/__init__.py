"""Regleta's benchmarks: `python -m benchmarks [suite ...]`. docs/performance.md has the method."""
