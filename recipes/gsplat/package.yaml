# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 1.5.3
summary: Python package for differentiable rasterization of gaussians
home: https://github.com/nerfstudio-project/gsplat
license: Apache-2.0
license_files:
- LICENSE
- gsplat/cuda/csrc/third_party/glm/copying.txt
source:
  index: gsplat
  sha256: 343f080c470e891ba3c697c03bdf0952cb982d1d535fdc24adb23c2cb4fba906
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
  run:
  - jaxtyping
  - ninja
  - numpy
  - packaging
  - rich >=12
  - typing_extensions
  pip:
  - packaging
  - typing-extensions
imports:
- torch
- gsplat
