# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 1.7.0
summary: Causal depthwise conv1d in CUDA, with a PyTorch interface
home: https://github.com/Dao-AILab/causal-conv1d
license: BSD-3-Clause
license_files:
- LICENSE
- AUTHORS
source:
  index: causal-conv1d
  sha256: 3202758494eaa7b597ce1c282dfa188889506bfcb92cad3c407d26736bfcd32b
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - packaging
  - pip
  - setuptools
  - wheel
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  run:
  - ninja
  - packaging
build:
  env:
    CAUSAL_CONV1D_FORCE_BUILD: 'TRUE'
imports:
- torch
- causal_conv1d
