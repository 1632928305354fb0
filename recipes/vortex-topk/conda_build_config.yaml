# Generated from archs.yaml. Edit that, then run: archtable generate
# Seal: 37a73b981ff2fec4
cuda_compiler_version:
  - "12.8"
  - "12.9"
  - "13.0"
  - "13.2"
cuda_archs_by_toolkit:
  - "12.8=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_120;compute_90 12.9=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90 13.0=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90 13.2=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
cuda_driver_floor_by_toolkit:
  - "12.8=12 12.9=12.9 13.0=13 13.2=13.2"
cuda_archs_torch_by_toolkit:
  - "12.8=7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;12.0 12.9=7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0 13.0=7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0 13.2=7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
cuda_archs_cmake_by_toolkit:
  - "12.8=75-real;80-real;86-real;89-real;90a-real;100a-real;120-real;90-virtual 12.9=75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual 13.0=75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual 13.2=75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
vortex_topk_images_by_toolkit:
  - "12.8=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_120;compute_90 12.9=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90 13.0=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90 13.2=sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
vortex_topk_build_number_by_toolkit:
  - "12.8=1208000 12.9=1209000 13.0=1300000 13.2=1302000"
vortex_topk_version:
  - "0.2.0"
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
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
cxx_compiler_version:
  - "11"
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
fortran_compiler_version:
  - "11"
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "11"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
c_stdlib_version:
  - "2.28"
  - "2.28"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "2.28"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  - "2.28"  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
zip_keys:  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
  -  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cxx_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - fortran_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - c_stdlib_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
    - cuda_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
