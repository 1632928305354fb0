# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: cba33c81940ecbab
# archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
{% set toolkit = cuda_compiler_version | default("12.9") %}
{% set images = causal_conv1d_images | default({
  "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100;sm_120;compute_90"
}[toolkit]) %}
{% set floor = causal_conv1d_driver_floor | default({
  "12.9": "12"
}[toolkit]) %}
{% set number = causal_conv1d_build_number | default({
  "12.9": "1209000"
}[toolkit]) %}
{% set oldest_nvcc = cuda_oldest_nvcc | default({
  "12.9": "12.9"
}[toolkit]) %}
# archtable: end lookups

package:
  name: causal-conv1d
  version: "1.7.0"

source:
  # `archtable fetch` gets and checks this.
  url: "../../.sources/causal-conv1d-1.7.0-82ef181e3020af8e.tar.gz"

build:
  number: {{ number }}
  string: cuda{{ toolkit | replace(".", "") }}_py{{ python | default("") | replace(".", "") }}_torch{{ pytorch | default("") | replace(".", "") }}_{{ number }}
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
    - export CAUSAL_CONV1D_FORCE_BUILD=TRUE
    - archtable wrap --cuda {{ toolkit }} --archs "{{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
    # By this, `archtable build` and `publish` know a build of unchanged sources.
    - mkdir -p $PREFIX/share/causal-conv1d
    - echo "{{ source_digest | default("") }}" > $PREFIX/share/causal-conv1d/source-digest
    - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/causal-conv1d
  ignore_run_exports_from:
    - libcublas-dev
    - libcusolver-dev
    - libcusparse-dev

requirements:
  build:
    - {{ compiler("c") }}
    - {{ compiler("cxx") }}
    - {{ compiler("cuda") }}
    - {{ stdlib("c") }}
    - cuda-nvcc-tools >={{ oldest_nvcc }}
    - archtable
    - ccache
    - ninja
  host:
    - cuda-version {{ toolkit }}.*
    - cuda-cudart-dev
    - packaging
    - pip
    - setuptools
    - wheel
    - libcublas-dev
    - libcusolver-dev
    - libcusparse-dev
    - python
    - pytorch
    - pytorch * cuda{{ toolkit | replace(".", "") }}*
  run:
    - python
    - pytorch * cuda*
    - ninja
    - packaging
  # A constraint, not a dependency: the solver then takes the newest build that the driver allows.
  run_constrained:
    - __cuda >={{ floor }}

test:
  requires:
    - archtable
    - cuda-driver-dev  # its stub stands in for a driver
  commands:
    - archtable audit --wrapped --expect "{{ images }}" $PREFIX/conda-meta/causal-conv1d-1.7.0-*.json
    - archtable check causal-conv1d --prefix $PREFIX --built-with {{ toolkit }} --imports torch,causal_conv1d

about:
  home: "https://github.com/Dao-AILab/causal-conv1d"
  summary: "Causal depthwise conv1d in CUDA, with a PyTorch interface"
  license: "BSD-3-Clause"
  license_file:
    - "LICENSE"
    - "AUTHORS"
