# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: a64ec576a6d66339
# archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
{% set toolkit = cuda_compiler_version | default("12.9") %}
{% set images = nv_grouped_gemm_images | default({
  "12.9": "sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
}[toolkit]) %}
{% set floor = nv_grouped_gemm_driver_floor | default({
  "12.9": "12"
}[toolkit]) %}
{% set number = nv_grouped_gemm_build_number | default({
  "12.9": "1209000"
}[toolkit]) %}
{% set oldest_nvcc = cuda_oldest_nvcc | default({
  "12.9": "12.9"
}[toolkit]) %}
# archtable: end lookups

package:
  name: nv-grouped-gemm
  version: "1.1.4.post8"

source:
  # `archtable fetch` gets and checks this.
  url: "../../.sources/nv-grouped-gemm-1.1.4.post8-dc3fe21b843408e7.tar.gz"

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
    - export GROUPED_GEMM_FORCE_BUILD=TRUE
    - archtable wrap --cuda {{ toolkit }} --archs "{{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
    # By this, `archtable build` and `publish` know a build of unchanged sources.
    - mkdir -p $PREFIX/share/nv-grouped-gemm
    - echo "{{ source_digest | default("") }}" > $PREFIX/share/nv-grouped-gemm/source-digest
    - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/nv-grouped-gemm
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
    - numpy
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
    - absl-py
    - numpy
  # A constraint, not a dependency: the solver then takes the newest build that the driver allows.
  run_constrained:
    - __cuda >={{ floor }}

test:
  requires:
    - archtable
    - cuda-driver-dev  # its stub stands in for a driver
  commands:
    - archtable audit --wrapped --expect "{{ images }}" $PREFIX/conda-meta/nv-grouped-gemm-1.1.4.post8-*.json
    - archtable check nv-grouped-gemm --prefix $PREFIX --built-with {{ toolkit }} --imports torch,grouped_gemm

about:
  home: "https://github.com/fanshiqing/grouped_gemm"
  summary: "GEMM Grouped"
  license: "Apache-2.0"
  license_file:
    - "LICENSE"
    - "third_party/cutlass/LICENSE.txt"
