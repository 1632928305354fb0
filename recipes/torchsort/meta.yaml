# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: c4fdba35c48323ea
# archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
{% set toolkit = cuda_compiler_version | default("12.9") %}
{% set images = torchsort_images | default({
  "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
}[toolkit]) %}
{% set floor = torchsort_driver_floor | default({
  "12.9": "12"
}[toolkit]) %}
{% set number = torchsort_build_number | default({
  "12.9": "1209000"
}[toolkit]) %}
{% set oldest_nvcc = cuda_oldest_nvcc | default({
  "12.9": "12.9"
}[toolkit]) %}
# archtable: end lookups

package:
  name: torchsort
  version: "0.1.10"

source:
  # `archtable fetch` gets and checks this.
  url: "../../.sources/torchsort-0.1.10-74e7da1f18cbd8b1.tar.gz"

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
    - archtable wrap --cuda {{ toolkit }} --archs "{{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
    # By this, `archtable build` and `publish` know a build of unchanged sources.
    - mkdir -p $PREFIX/share/torchsort
    - echo "{{ source_digest | default("") }}" > $PREFIX/share/torchsort/source-digest
    - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/torchsort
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
    - pip
    - setuptools >=61.0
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
  # A constraint, not a dependency: the solver then takes the newest build that the driver allows.
  run_constrained:
    - __cuda >={{ floor }}

test:
  requires:
    - archtable
    - cuda-driver-dev  # its stub stands in for a driver
  commands:
    - archtable audit --wrapped --expect "{{ images }}" $PREFIX/conda-meta/torchsort-0.1.10-*.json
    - archtable check torchsort --prefix $PREFIX --built-with {{ toolkit }} --imports torch,torchsort

about:
  home: "https://github.com/teddykoker/torchsort"
  summary: "Differentiable sorting and ranking in PyTorch"
  license: "Apache-2.0"
  license_file:
    - "LICENSE"
