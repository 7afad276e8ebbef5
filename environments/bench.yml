# What the benchmark, its charts and its tests need.
channels: [conda-forge]
dependencies:
  - python=3.12
  - numpy=2.4
  - matplotlib-base=3.11
