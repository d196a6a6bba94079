"""teamster beside other clients of the same agent. Linux only: `python -m tests.benchmarks [--quick] [ROW ...]`."""
