"""Using every core.

`threads` is for work that comes in large NumPy calls. A training step is hundreds of small ones, so it needs
processes: read `pool`, then `worker` and `shared_memory`. `jobs` runs whole trainings side by side, for a sweep.
"""
