# Generated from archs.yaml. Edit that, then run: archtable generate
# Seal: 7ed867fdbb8f729e
cuda_compiler_version:
  - "12.9"
cuda_archs:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
cuda_driver_floor:
  - "12.9"
vortex_topk_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
vortex_topk_build_number:
  - "1209000"
vsa_kernel_images:
  - "sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
vsa_kernel_build_number:
  - "1209000"
cuda_archs_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
cuda_archs_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
causal_conv1d_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100;sm_120;compute_90"
causal_conv1d_build_number:
  - "1209000"
causal_conv1d_driver_floor:
  - "12"
causal_conv1d_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0;12.0"
causal_conv1d_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100-real;120-real;90-virtual"
chamferdist_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
chamferdist_build_number:
  - "1209000"
chamferdist_driver_floor:
  - "12"
chamferdist_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
chamferdist_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
gsplat_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
gsplat_build_number:
  - "1209000"
gsplat_driver_floor:
  - "12"
gsplat_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
gsplat_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
llama_cpp_python_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120a;sm_121a;compute_90"
llama_cpp_python_build_number:
  - "1209000"
llama_cpp_python_driver_floor:
  - "12.9"
llama_cpp_python_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0a;12.1a"
llama_cpp_python_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120a-real;121a-real;90-virtual"
mamba_ssm_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
mamba_ssm_build_number:
  - "1209000"
mamba_ssm_driver_floor:
  - "12"
mamba_ssm_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
mamba_ssm_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
nerfacc_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
nerfacc_build_number:
  - "1209000"
nerfacc_driver_floor:
  - "12"
nerfacc_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
nerfacc_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
nv_grouped_gemm_images:
  - "sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
nv_grouped_gemm_build_number:
  - "1209000"
nv_grouped_gemm_driver_floor:
  - "12"
nv_grouped_gemm_images_torch:
  - "8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
nv_grouped_gemm_images_cmake:
  - "80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
spatial_correlation_sampler_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
spatial_correlation_sampler_build_number:
  - "1209000"
spatial_correlation_sampler_driver_floor:
  - "12"
spatial_correlation_sampler_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
spatial_correlation_sampler_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
torch_cluster_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
torch_cluster_build_number:
  - "1209000"
torch_cluster_driver_floor:
  - "12"
torch_cluster_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
torch_cluster_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
torch_scatter_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
torch_scatter_build_number:
  - "1209000"
torch_scatter_driver_floor:
  - "12"
torch_scatter_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
torch_scatter_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
torch_sparse_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
torch_sparse_build_number:
  - "1209000"
torch_sparse_driver_floor:
  - "12"
torch_sparse_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
torch_sparse_images_cmake:
  - "75-real;80-real;86-real;89-real;90a-real;100a-real;103a-real;120-real;90-virtual"
torchsort_images:
  - "sm_75;sm_80;sm_86;sm_89;sm_90a;sm_100a;sm_103a;sm_120;compute_90"
torchsort_build_number:
  - "1209000"
torchsort_driver_floor:
  - "12"
torchsort_images_torch:
  - "7.5;8.0;8.6;8.9;9.0+PTX;9.0a;10.0a;10.3a;12.0"
torchsort_images_cmake:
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
