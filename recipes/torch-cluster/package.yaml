# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 1.6.3
summary: PyTorch Extension Library of Optimized Graph Cluster Algorithms
home: https://github.com/rusty1s/pytorch_cluster
license: MIT
license_files:
- LICENSE
source:
  index: torch-cluster
  sha256: 78d5a930a5bbd0d8788df8c6d66addd68d6dd292fe3edb401e3dacba26308152
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - cuda-driver-dev
  - libcurand-dev
  - pip
  - setuptools
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  run:
  - scipy
build:
  env:
    FORCE_ONLY_CUDA: '1'
imports:
- torch
- torch_cluster
