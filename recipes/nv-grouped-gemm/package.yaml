# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 1.1.4.post8
summary: GEMM Grouped
home: https://github.com/fanshiqing/grouped_gemm
license: Apache-2.0  # by its licence file; a classifier says BSD
license_files:
- LICENSE
- third_party/cutlass/LICENSE.txt
source:
  index: nv-grouped-gemm
  sha256: ab321693f0292cfd8a26dc7b6f14decd9eb00e209494de7218e4fad36191275d
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - numpy
  - packaging
  - pip
  - setuptools
  - wheel
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  run:
  - absl-py
  - numpy
build:
  env:
    GROUPED_GEMM_FORCE_BUILD: 'TRUE'
imports:
- torch
- grouped_gemm
