# Generated from archs.yaml. Edit that, then run: archtable generate
# Seal: 2a5919784cc496e2
cuda_compiler_version:
  - "13.0"
cuda_archs:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
cuda_driver_floor:
  - "13"
vortex_topk_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
vortex_topk_build_number:
  - "1300000"
vsa_kernel_images:
  - "sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
vsa_kernel_build_number:
  - "1300000"
cuda_archs_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
cuda_archs_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
vortex_topk_version:
  - "0.3.0"
vsa_kernel_version:
  - "0.3.0"
c_stdlib:
  - "sysroot"
c_compiler:
  - "gcc"
cxx_compiler:
  - "gxx"
cuda_compiler:
  - "cuda-nvcc"
c_compiler_version:
  - "11"
cxx_compiler_version:
  - "11"
fortran_compiler_version:
  - "11"
c_stdlib_version:
  - "2.28"
zip_keys:  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
  -  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - cuda_compiler_version  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - cuda_archs  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - cuda_driver_floor  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - vortex_topk_images  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - vortex_topk_build_number  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - vsa_kernel_images  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
    - vsa_kernel_build_number  # [os.environ.get("CF_CUDA_ENABLED", "False") != "True"]
