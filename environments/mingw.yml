# The cross-compiler for the Windows plug-in.
channels: [conda-forge]
dependencies:
  - gcc_impl_win-64=15.2
  - gxx_impl_win-64=15.2 # for ggml, whose import libraries the plug-in links to
