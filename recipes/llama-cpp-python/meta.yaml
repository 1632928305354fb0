# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: 833bac8b58a7279d
# archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
{% set toolkit = cuda_compiler_version | default("12.8") %}
{% set images = llama_cpp_python_images | default({
  "12.8": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_120a;compute_90",
  "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120a;sm_121a;compute_90",
  "13.2": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120a;sm_121a;compute_90",
}[toolkit]) %}
{% set floor = llama_cpp_python_driver_floor | default({
  "12.8": "12", "12.9": "12.9", "13.2": "13"
}[toolkit]) %}
{% set number = llama_cpp_python_build_number | default({
  "12.8": "1208000", "12.9": "1209000", "13.2": "1302000"
}[toolkit]) %}
{% set oldest_nvcc = cuda_oldest_nvcc | default({
  "12.8": "12.8", "12.9": "12.9", "13.2": "13.2"
}[toolkit]) %}
# archtable: end lookups

package:
  name: llama-cpp-python
  version: "0.3.38"

source:
  # `archtable fetch` gets and checks this.
  url: "../../.sources/llama-cpp-python-0.3.38-f40ba1e70cc50adf.tar.gz"

build:
  number: {{ number }}
  string: cuda{{ toolkit | replace(".", "") }}_py{{ python | default("") | replace(".", "") }}_{{ number }}
  skip: true  # [not linux]
  script_env:
    - ARCHTABLE_MEMORY
    - ARCHTABLE_PTXAS
    - CCACHE_CONFIGPATH
    - CCACHE_DIR
  script:
    - export MAX_JOBS=$CPU_COUNT CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
    - export GIT_CEILING_DIRECTORIES="$(dirname "$SRC_DIR")"
    - export SETUPTOOLS_SCM_PRETEND_VERSION=$PKG_VERSION
    - export CMAKE_ARGS="$CMAKE_ARGS -DGGML_CUDA=ON -DGGML_NATIVE=OFF"
    - export SKBUILD_WHEEL_EXCLUDE="/lib;/include;*.so.*.*"
    - archtable wrap --cuda {{ toolkit }} --archs "{{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
    # By this, `archtable build` and `publish` know a build of unchanged sources.
    - mkdir -p $PREFIX/share/llama-cpp-python
    - echo "{{ source_digest | default("") }}" > $PREFIX/share/llama-cpp-python/source-digest
    - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/llama-cpp-python

requirements:
  build:
    - {{ compiler("c") }}
    - {{ compiler("cxx") }}
    - {{ compiler("cuda") }}
    - {{ stdlib("c") }}
    - cuda-nvcc-tools >={{ oldest_nvcc }}
    - archtable
    - ccache
    - cmake
    - make
    - ninja
  host:
    - cuda-version {{ toolkit }}.*
    - cuda-cudart-dev
    - cuda-driver-dev
    - cuda-nvml-dev
    - libcublas-dev
    - nccl
    - pip
    - scikit-build-core >=0.9.2
    - python
  run:
    - python
    - diskcache >=5.6.1
    - jinja2 >=2.11.3
    - numpy >=1.20.0
    - typing_extensions >=4.5.0
  # A constraint, not a dependency: the solver then takes the newest build that the driver allows.
  run_constrained:
    - __cuda >={{ floor }}

test:
  requires:
    - archtable
    - cuda-driver-dev  # its stub stands in for a driver
  commands:
    - archtable audit --wrapped --expect "{{ images }}" $PREFIX/conda-meta/llama-cpp-python-0.3.38-*.json
    - archtable check llama-cpp-python --prefix $PREFIX --built-with {{ toolkit }} --imports llama_cpp

about:
  home: "https://github.com/abetlen/llama-cpp-python"
  summary: "Python bindings for the llama.cpp library"
  license: "MIT"
  license_file:
    - "LICENSE.md"
    - "vendor/llama.cpp/LICENSE"
    - "vendor/llama.cpp/licenses/LICENSE-jsonhpp"
    - "vendor/llama.cpp/vendor/cpp-httplib/LICENSE"
