# Generated from package.yaml and archs.yaml. Edit those, then run: archtable generate
# Seal: 1992df3ec5e9771a
# meta.yaml's twin for rattler-build. The reasons for its oddities are there.
context:
  # archtable: begin lookups, from archs.yaml. A file given with -m overrides them.
  images: >-
    ${{ llama_cpp_python_images | default({
      "12.8": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_120a;compute_90",
      "12.9": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120a;sm_121a;compute_90",
      "13.2": "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120a;sm_121a;compute_90",
    }[cuda_compiler_version | default("12.8")]) }}
  floor: >-
    ${{ llama_cpp_python_driver_floor | default({
      "12.8": "12", "12.9": "12.9", "13.2": "13"
    }[cuda_compiler_version | default("12.8")]) }}
  number: >-
    ${{ llama_cpp_python_build_number | default({
      "12.8": "1208000", "12.9": "1209000", "13.2": "1302000"
    }[cuda_compiler_version | default("12.8")]) }}
  oldest_nvcc: >-
    ${{ cuda_oldest_nvcc | default({
      "12.8": "12.8", "12.9": "12.9", "13.2": "13.2"
    }[cuda_compiler_version | default("12.8")]) }}
  # archtable: end lookups
  toolkit: ${{ cuda_compiler_version }}
  digest: ${{ source_digest | default("") }}

package:
  name: llama-cpp-python
  version: "0.3.38"

source:
  # `archtable fetch` gets and checks this.
  path: "../../.sources/llama-cpp-python-0.3.38-f40ba1e70cc50adf.tar.gz"

build:
  number: ${{ number }}
  string: cuda${{ toolkit | replace(".", "") }}_py${{ python | default("") | replace(".", "") }}_${{ number }}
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
      - export CMAKE_ARGS="$CMAKE_ARGS -DGGML_CUDA=ON -DGGML_NATIVE=OFF"
      - export SKBUILD_WHEEL_EXCLUDE="/lib;/include;*.so.*.*"
      - archtable wrap --cuda ${{ toolkit }} --archs "${{ images }}" -- $PYTHON -m pip install . -vv --no-deps --no-build-isolation
      - mkdir -p $PREFIX/share/llama-cpp-python
      - echo "${{ digest }}" > $PREFIX/share/llama-cpp-python/source-digest
      - test ! -f "$RECIPE_DIR/check.py" || cp "$RECIPE_DIR/check.py" $PREFIX/share/llama-cpp-python

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ compiler("cuda") }}
    - ${{ stdlib("c") }}
    - cuda-nvcc-tools >=${{ oldest_nvcc }}
    - archtable
    - ccache
    - cmake
    - make
    - ninja
  host:
    - cuda-version ${{ toolkit }}.*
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
  run_constraints:
    - __cuda >=${{ floor }}

tests:
  - requirements:
      run:
        - archtable
        - cuda-driver-dev
    script:
      env:
        REQUIRE_GPU: ${{ env.get("REQUIRE_GPU", default="0") }}
      content:
        - archtable audit --wrapped --expect "${{ images }}" $PREFIX/conda-meta/llama-cpp-python-0.3.38-*.json
        - archtable check llama-cpp-python --prefix $PREFIX --built-with ${{ toolkit }} --imports llama_cpp

about:
  homepage: "https://github.com/abetlen/llama-cpp-python"
  summary: "Python bindings for the llama.cpp library"
  license: "MIT"
  license_file:
    - "LICENSE.md"
    - "vendor/llama.cpp/LICENSE"
    - "vendor/llama.cpp/licenses/LICENSE-jsonhpp"
    - "vendor/llama.cpp/vendor/cpp-httplib/LICENSE"
