# What building and testing need beyond a C compiler and CMake.
channels: [conda-forge]
dependencies:
  - shaderc=2026.3
  - libvulkan-headers=1.4.341
  - libvulkan-loader=1.4.341
  - mesa-lavapipe=26.2.3
  - vulkan-validation-layers=1.4.341
  - cmocka=2.0
