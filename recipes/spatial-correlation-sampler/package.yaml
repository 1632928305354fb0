# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 0.5.0
summary: Correlation module for pytorch
home: https://github.com/ClementPinard/Pytorch-Correlation-extension
license: MIT
license_files:
- LICENSE
source:
  index: spatial-correlation-sampler
  sha256: 872d720d3740f3caf0d15620af5180af8a1971568f9c7cda3664757262688d11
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
  - numpy
imports:
- torch
- spatial_correlation_sampler
