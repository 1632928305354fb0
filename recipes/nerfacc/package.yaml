# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 0.5.3
summary: A General NeRF Acceleration Toolbox
home: https://github.com/KAIR-BAIR/nerfacc
license: MIT
license_files:
- LICENSE
source:
  index: nerfacc
  sha256: 01850cbbd71b6aeab059cbfb695755f8b6604f3fdfe48c44925b4b97c0c324db
requirements:
  build:
  - ninja
  host:
  - cuda-cudart-dev
  - libcurand-dev
  - pip
  - setuptools
  headers_only:
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  run:
  - rich >=12
imports:
- torch
- nerfacc
