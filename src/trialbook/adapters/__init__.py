"""Other people's benchmarks, as suites."""
