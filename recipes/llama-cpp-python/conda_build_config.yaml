# Generated from archs.yaml. Edit that, then run: archtable generate
# Seal: 9e357ed4d2761fcb
cuda_compiler_version:
  - "12.8"
  - "12.9"
  - "13.2"
python:
  - "3.13"
is_python_min:
  - "false"
c_stdlib:
  - "sysroot"
c_compiler:
  - "gcc"
cxx_compiler:
  - "gxx"
cuda_compiler:
  - "cuda-nvcc"
# With CF_CUDA_ENABLED, conda-forge's pinning zips these to the toolkit.
c_compiler_version:
  - "11"
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
cxx_compiler_version:
  - "11"
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
fortran_compiler_version:
  - "11"
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
c_stdlib_version:
  - "2.28"
  - "2.28"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "2.28"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
zip_keys:  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  -  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cxx_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - fortran_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_stdlib_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cuda_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
