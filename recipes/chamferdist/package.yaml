# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 1.0.3
summary: Pytorch Chamfer distance
license: MIT
license_files:
- LICENSE
source:
  index: chamferdist
  sha256: ac9d3a723329d230bcdd5ee8a01f13632ebae31b2ae221116579637ed57a4567
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - pip
  - setuptools
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
build:
  env:
    FORCE_CUDA: '1'
imports:
- torch
- chamferdist
