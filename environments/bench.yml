# What bench/run.py and its tests need.
channels: [conda-forge]
dependencies:
  - python=3.12
  - numpy=2.4
