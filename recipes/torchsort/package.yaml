# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 0.1.10
summary: Differentiable sorting and ranking in PyTorch
home: https://github.com/teddykoker/torchsort
license: Apache-2.0
license_files:
- LICENSE
source:
  index: torchsort
  sha256: 416a7dd2ab88332b27e98318d7fb2e0243b9fb6f1fffcf77760d63103d70dd04
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - pip
  - setuptools >=61.0
  - wheel
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
imports:
- torch
- torchsort
