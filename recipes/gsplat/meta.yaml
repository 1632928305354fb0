# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: 99878b49ecaf68de
# archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
{% set toolkit = cuda_compiler_version | default("12.9") %}
{% set images = gsplat_images | default({
  "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
}[toolkit]) %}
{% set floor = gsplat_driver_floor | default({
  "12.9": "12"
}[toolkit]) %}
{% set number = gsplat_build_number | default({
  "12.9": "1209000"
}[toolkit]) %}
{% set oldest_nvcc = cuda_oldest_nvcc | default({
  "12.9": "12.9"
}[toolkit]) %}
# archtable: end lookups

package:
  name: gsplat
  version: "1.5.3"

source:
  # `archtable fetch` gets and checks this.
  url: "../../.sources/gsplat-1.5.3-6d8f8574ec74fefe.tar.gz"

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
    - mkdir -p $PREFIX/share/gsplat
    - echo "{{ source_digest | default("") }}" > $PREFIX/share/gsplat/source-digest
    - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/gsplat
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
    - setuptools
    - libcublas-dev
    - libcusolver-dev
    - libcusparse-dev
    - python
    - pytorch
    - pytorch * cuda{{ toolkit | replace(".", "") }}*
  run:
    - python
    - pytorch * cuda*
    - jaxtyping
    - ninja
    - numpy
    - packaging
    - rich >=12
    - typing_extensions
  # A constraint, not a dependency: the solver then takes the newest build that the driver allows.
  run_constrained:
    - __cuda >={{ floor }}

test:
  requires:
    - archtable
    - cuda-driver-dev  # its stub stands in for a driver
  commands:
    - archtable audit --wrapped --expect "{{ images }}" $PREFIX/conda-meta/gsplat-1.5.3-*.json
    - archtable check gsplat --prefix $PREFIX --built-with {{ toolkit }} --imports torch,gsplat

about:
  home: "https://github.com/nerfstudio-project/gsplat"
  summary: "Python package for differentiable rasterization of gaussians"
  license: "Apache-2.0"
  license_file:
    - "LICENSE"
    - "gsplat/cuda/csrc/third_party/glm/copying.txt"
