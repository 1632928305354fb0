# yaml-language-server: $schema=../schemas/archtable-trials.json
# What has been built of each package on request. After an edit, run: archtable generate
format: 1
packages:
  causal-conv1d:
    - {version: 1.7.0, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100]}
    - {version: 1.7.0, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  chamferdist:
    - {version: 1.0.3, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 1.0.3, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  gsplat:
    - {version: 1.5.3, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a]}
    - {version: 1.5.3, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  llama-cpp-python:
    - {version: 0.3.38, as: conda, cuda: 12.8, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 0.3.38, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  mamba-ssm:
    - {version: 2.3.1, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a]}
    - {version: 2.3.1, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  nerfacc:
    - {version: 0.5.3, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a]}
    - {version: 0.5.3, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  nv-grouped-gemm:
    - {version: 1.1.4.post8, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a]}
    - {version: 1.1.4.post8, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  spatial-correlation-sampler:
    - {version: 0.5.0, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 0.5.0, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  torch-cluster:
    - {version: 1.6.3, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 1.6.3, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  torch-scatter:
    - {version: 2.1.2, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 2.1.2, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  torch-sparse:
    - {version: 0.6.18, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 0.6.18, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
  torchsort:
    - {version: 0.1.10, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a], checked_on: CPU}
    - {version: 0.1.10, as: wheel, cuda: 13.0, pytorch: 2.11, targets: [sm_90a], checked_on: H200}
