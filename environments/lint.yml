# The linters. Their findings change between releases, so they are pinned.
channels: [conda-forge]
dependencies:
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang=22.1.0 # the compiler's own headers, which clang-tidy reads
  - ruff=0.16.9
  - mypy=2.3.0
  - numpy=2.4 # its type annotations
  - shellcheck=0.11
