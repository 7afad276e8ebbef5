# What builds llama-server's web page, for the archive.
channels: [conda-forge]
dependencies:
  - nodejs=24
