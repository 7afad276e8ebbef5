# What llama.cpp's converter needs to turn the default model into a GGUF.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - libblas=*=*openblas # far smaller than MKL
  - transformers=5.17
  - sentencepiece=0.2
  - protobuf
