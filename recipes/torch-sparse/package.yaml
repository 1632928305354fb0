# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 0.6.18
summary: PyTorch Extension Library of Optimized Autograd Sparse Matrix Operations
home: https://github.com/rusty1s/pytorch_sparse
license: MIT
license_files:
- LICENSE
- third_party/parallel-hashmap/LICENSE
source:
  index: torch-sparse
  sha256: 2f14c510a6e93f404c6ea357210615b3c15a71731f9dbd86f25434e34fb5a741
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
  run:
  - scipy
  - numpy
  - torch-scatter
  pip:
  - numpy
build:
  env:
    FORCE_ONLY_CUDA: '1'
imports:
- torch
- torch_sparse
