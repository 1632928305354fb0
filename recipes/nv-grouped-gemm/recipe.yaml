# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: 07e70db5ad36462b
# meta.yaml's twin for rattler-build. The reasons for its oddities are there.
context:
  # archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
  images: >-
    ${{ nv_grouped_gemm_images | default({
      "12.9": "sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
    }[cuda_compiler_version | default("12.9")]) }}
  floor: >-
    ${{ nv_grouped_gemm_driver_floor | default({
      "12.9": "12"
    }[cuda_compiler_version | default("12.9")]) }}
  number: >-
    ${{ nv_grouped_gemm_build_number | default({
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
  name: nv-grouped-gemm
  version: "1.1.4.post8"

source:
  # `archtable fetch` gets and checks this.
  path: "../../.sources/nv-grouped-gemm-1.1.4.post8-dc3fe21b843408e7.tar.gz"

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
      - export GROUPED_GEMM_FORCE_BUILD=TRUE
      - archtable wrap --cuda ${{ toolkit }} --archs "${{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
      - mkdir -p $PREFIX/share/nv-grouped-gemm
      - echo "${{ digest }}" > $PREFIX/share/nv-grouped-gemm/source-digest
      - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/nv-grouped-gemm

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
    - pytorch * cuda${{ toolkit | replace(".", "") }}*
  run:
    - python
    - pytorch * cuda*
    - absl-py
    - numpy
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
        - archtable audit --wrapped --expect "${{ images }}" $PREFIX/conda-meta/nv-grouped-gemm-1.1.4.post8-*.json
        - archtable check nv-grouped-gemm --prefix $PREFIX --built-with ${{ toolkit }} --imports torch,grouped_gemm

about:
  homepage: "https://github.com/fanshiqing/grouped_gemm"
  summary: "GEMM Grouped"
  license: "Apache-2.0"
  license_file:
    - "LICENSE"
    - "third_party/cutlass/LICENSE.txt"
