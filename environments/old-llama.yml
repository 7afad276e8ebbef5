# A llama.cpp that Scoria must refuse, for make test-full.
channels: [conda-forge]
dependencies:
  - llama.cpp=9222=cpu*
