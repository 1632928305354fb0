# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 2.3.1
summary: Mamba state-space model
home: https://github.com/state-spaces/mamba
license: Apache-2.0
license_files:
- LICENSE
- AUTHORS
source:
  index: mamba-ssm
  sha256: 4d529477ad94753962216d583fc8f1c127c717b7d7c875d6bbb9376366d0d761
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - packaging
  - pip
  - setuptools >=61.0.0
  - wheel
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  run:
  - einops
  - ninja
  - packaging
  - setuptools >=61.0.0
  - transformers
  - triton
  - huggingface_hub
  pip:
  - huggingface-hub
build:
  env:
    MAMBA_FORCE_BUILD: 'TRUE'
imports:
- torch
- mamba_ssm
