# The Python into which make test-full installs llama-cpp-python.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
