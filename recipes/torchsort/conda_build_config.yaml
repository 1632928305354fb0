# Generated from archs.yaml. Edit that, then run: archtable generate
# Seal: 37467831222e9c18
cuda_compiler_version:
  - "12.9"
python:
  - "3.13"
is_python_min:
  - "false"
pytorch:
  - "2.10"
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
cxx_compiler_version:
  - "11"
fortran_compiler_version:
  - "11"
c_stdlib_version:
  - "2.28"
zip_keys:  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  -  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cxx_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - fortran_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_stdlib_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cuda_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
