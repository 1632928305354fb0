# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 2.1.2
summary: PyTorch Extension Library of Optimized Scatter Operations
home: https://github.com/rusty1s/pytorch_scatter
license: MIT
license_files:
- LICENSE
source:
  index: torch-scatter
  sha256: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - cuda-driver-dev
  - pip
  - setuptools
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
build:
  env:
    FORCE_ONLY_CUDA: '1'
imports:
- torch
- torch_scatter
