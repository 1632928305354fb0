# yaml-language-server: $schema=../../schemas/archtable-package.json
# After an edit, run: archtable generate
format: 1
version: 0.3.38
summary: Python bindings for the llama.cpp library
home: https://github.com/abetlen/llama-cpp-python
license: MIT
license_files:
- LICENSE.md
- vendor/llama.cpp/LICENSE
- vendor/llama.cpp/licenses/LICENSE-jsonhpp
- vendor/llama.cpp/vendor/cpp-httplib/LICENSE
source:
  index: llama-cpp-python
  sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
requirements:
  build:
  - cmake
  - make
  - ninja
  host:
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvml-dev
  - libcublas-dev
  - nccl
  - pip
  - scikit-build-core >=0.9.2
  run:
  - diskcache >=5.6.1
  - jinja2 >=2.11.3
  - numpy >=1.20.0
  - typing_extensions >=4.5.0
build:
  env:
    CMAKE_ARGS: $CMAKE_ARGS -DGGML_CUDA=ON -DGGML_NATIVE=OFF
    # Copies that it never loads. One in lib/ cannot even find its siblings.
    SKBUILD_WHEEL_EXCLUDE: /lib;/include;*.so.*.*
imports:
- llama_cpp
