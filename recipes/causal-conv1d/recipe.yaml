# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: d72fa2384f2ecfba
# meta.yaml's twin for rattler-build. The reasons for its oddities are there.
context:
  # archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
  images: >-
    ${{ causal_conv1d_images | default({
      "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100;sm_120;compute_90"
    }[cuda_compiler_version | default("12.9")]) }}
  floor: >-
    ${{ causal_conv1d_driver_floor | default({
      "12.9": "12"
    }[cuda_compiler_version | default("12.9")]) }}
  number: >-
    ${{ causal_conv1d_build_number | default({
      "12.9": "1209000"
    }[cuda_compiler_version | default("12.9")]) }}
  oldest_nvcc: >-
    ${{ cuda_oldest_nvcc | default({
      "12.9": "12.9"
    }[cuda_compiler_version | default("12.9")]) }}
  # archtable: end lookups
  toolkit: ${{ cuda_compiler_version }}
  digest: ${{ source_digest | default("") }}

package:
  name: causal-conv1d
  version: "1.7.0"

source:
  # `archtable fetch` gets and checks this.
  path: "../../.sources/causal-conv1d-1.7.0-82ef181e3020af8e.tar.gz"

build:
  number: ${{ number }}
  string: cuda${{ toolkit | replace(".", "") }}_py${{ python | default("") | replace(".", "") }}_torch${{ pytorch | default("") | replace(".", "") }}_${{ number }}
  skip: not linux
  script:
    secrets: [CCACHE_CONFIGPATH]  # so that it stays unset if it is
    env:
      ARCHTABLE_MEMORY: ${{ env.get("ARCHTABLE_MEMORY", default="") }}
      ARCHTABLE_PTXAS: ${{ env.get("ARCHTABLE_PTXAS", default="") }}
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    content:
      - export MAX_JOBS=$CPU_COUNT CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
      - export GIT_CEILING_DIRECTORIES="$(dirname "$SRC_DIR")"
      - export SETUPTOOLS_SCM_PRETEND_VERSION=$PKG_VERSION
      - export CAUSAL_CONV1D_FORCE_BUILD=TRUE
      - archtable wrap --cuda ${{ toolkit }} --archs "${{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
      - mkdir -p $PREFIX/share/causal-conv1d
      - echo "${{ digest }}" > $PREFIX/share/causal-conv1d/source-digest
      - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/causal-conv1d

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ compiler("cuda") }}
    - ${{ stdlib("c") }}
    - cuda-nvcc-tools >=${{ oldest_nvcc }}
    - archtable
    - ccache
    - ninja
  host:
    - cuda-version ${{ toolkit }}.*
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
    - pytorch * cuda${{ toolkit | replace(".", "") }}*
  run:
    - python
    - pytorch * cuda*
    - ninja
    - packaging
  run_constraints:
    - __cuda >=${{ floor }}
  ignore_run_exports:
    from_package:
      - libcublas-dev
      - libcusolver-dev
      - libcusparse-dev

tests:
  - requirements:
      run:
        - archtable
        - cuda-driver-dev
    script:
      env:
        REQUIRE_GPU: ${{ env.get("REQUIRE_GPU", default="0") }}
      content:
        - archtable audit --wrapped --expect "${{ images }}" $PREFIX/conda-meta/causal-conv1d-1.7.0-*.json
        - archtable check causal-conv1d --prefix $PREFIX --built-with ${{ toolkit }} --imports torch,causal_conv1d

about:
  homepage: "https://github.com/Dao-AILab/causal-conv1d"
  summary: "Causal depthwise conv1d in CUDA, with a PyTorch interface"
  license: "BSD-3-Clause"
  license_file:
    - "LICENSE"
    - "AUTHORS"
