# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: 0da1326d66d4776d
# meta.yaml's twin for rattler-build. The reasons for its oddities are there.
context:
  # archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
  images: >-
    ${{ gsplat_images | default({
      "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
    }[cuda_compiler_version | default("12.9")]) }}
  floor: >-
    ${{ gsplat_driver_floor | default({
      "12.9": "12"
    }[cuda_compiler_version | default("12.9")]) }}
  number: >-
    ${{ gsplat_build_number | default({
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
  name: gsplat
  version: "1.5.3"

source:
  # `archtable fetch` gets and checks this.
  path: "../../.sources/gsplat-1.5.3-6d8f8574ec74fefe.tar.gz"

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
      - archtable wrap --cuda ${{ toolkit }} --archs "${{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
      - mkdir -p $PREFIX/share/gsplat
      - echo "${{ digest }}" > $PREFIX/share/gsplat/source-digest
      - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/gsplat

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
    - pip
    - setuptools
    - libcublas-dev
    - libcusolver-dev
    - libcusparse-dev
    - python
    - pytorch
    - pytorch * cuda${{ toolkit | replace(".", "") }}*
  run:
    - python
    - pytorch * cuda*
    - jaxtyping
    - ninja
    - numpy
    - packaging
    - rich >=12
    - typing_extensions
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
        - archtable audit --wrapped --expect "${{ images }}" $PREFIX/conda-meta/gsplat-1.5.3-*.json
        - archtable check gsplat --prefix $PREFIX --built-with ${{ toolkit }} --imports torch,gsplat

about:
  homepage: "https://github.com/nerfstudio-project/gsplat"
  summary: "Python package for differentiable rasterization of gaussians"
  license: "Apache-2.0"
  license_file:
    - "LICENSE"
    - "gsplat/cuda/csrc/third_party/glm/copying.txt"
