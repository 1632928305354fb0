# yaml-language-server: $schema=schemas/archtable-archs.json
# The one table. After an edit, run: python scripts/generate_variants.py
format: 1

# What the channel builds. Each toolkit builds those of the targets that it has.
build:
  toolkits: [12.8, 12.9, 13.0, 13.2]
  targets: [sm_75, sm_80, sm_86, sm_89, sm_90a, sm_100a, sm_103a, sm_120, compute_90]
  platforms: [linux-64, linux-aarch64]
  gcc: 11  # old on purpose: the wheels use the libstdc++ of the user's system
  glibc: 2.28

# A package's kernel groups. Each is built for the targets with all that it needs. They are
# alternatives, best first, except that one with `adds_to` only speeds up another.
packages:
  vortex-topk:
    groups:
      portable: {needs: [], tuned_for: [9.0]}
      cluster: {needs: [clusters], tuned_for: [9.0], adds_to: portable}
  vsa-kernel:
    groups:
      wgmma: {needs: [wgmma, cp.async.bulk], tuned_for: [9.0]}
      mma: {needs: [bf16-mma, cp.async]}
    support_note: >
      Hopper gets the `wgmma` kernels, and other GPUs from Ampere on the `mma` ones. The optional
      [`cudnn` backend](vsa-kernel-cudnn.md) adds NVIDIA's native kernels on 10.x, and their forward
      pass on 12.x. None of this has been run on Blackwell: [check and time it](checking.md) on yours.

  # Other people's extensions. docs/shelf.md says what has been built and run of each.
  causal-conv1d:
    on_request: true
    targets: [sm_75, sm_80, sm_86, sm_89, sm_90a, sm_100, sm_120, compute_90]
    support_note: >
      A B300 gets the `sm_100` code. Its tracker has a report of wrong results from `sm_103`.
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  chamferdist:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  gsplat:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  llama-cpp-python:
    on_request: true
    # On 12.x its host code counts on instructions that only the `a` targets have.
    targets: [sm_75, sm_80, sm_86, sm_89, sm_90a, sm_100a, sm_103a, sm_120a, sm_121a, compute_90]
    python: [3.13]
    toolkits: [12.8, 12.9, 13.2]
  mamba-ssm:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  nerfacc:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  nv-grouped-gemm:
    on_request: true
    needs: [bf16-mma]  # for the cuBLAS calls that it makes
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  spatial-correlation-sampler:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  torch-cluster:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  torch-scatter:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  torch-sparse:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]
  torchsort:
    on_request: true
    python: [3.13]
    pytorch: [2.10]
    toolkits: [12.9]
    platforms: [linux-64]

features:
  bf16-mma: {from: 8.0}
  cp.async: {from: 8.0}
  fp8-mma: {from: 8.9}
  cp.async.bulk: {from: 9.0}
  clusters: {from: 9.0}
  wgmma: {only: [90a]}
  tcgen05: {only: [100a, 100f, 101a, 101f, 103a, 103f, 107a, 107f, 110a, 110f]}

# Each toolkit's own Linux driver, its PTX version, the newest gcc that it takes, nvcc's last number
# in each of its updates (13.2.2 has 13.2.86), and how its targets differ from the row above.
toolkits:
  11.0: {driver: 450.36, ptx: 7.0, adds: [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80]}
  11.1: {driver: 455.23, ptx: 7.1, adds: [86]}
  11.2: {driver: 460.27, ptx: 7.2}
  11.3: {driver: 465.19, ptx: 7.3}
  11.4: {driver: 470.42, ptx: 7.4, adds: [87]}
  11.5: {driver: 495.29, ptx: 7.5}
  11.6: {driver: 510.39, ptx: 7.6}
  11.7: {driver: 515.43, ptx: 7.7}
  11.8: {driver: 520.61, ptx: 7.8, adds: [89, 90]}
  12.0: {driver: 525.60, ptx: 8.0, adds: [90a], drops: [35, 37]}
  12.1: {driver: 530.30, ptx: 8.1}
  12.2: {driver: 535.54, ptx: 8.2}
  12.3: {driver: 545.23, ptx: 8.3}
  12.4: {driver: 550.54, ptx: 8.4}
  12.5: {driver: 555.42, ptx: 8.5}
  12.6: {driver: 560.28, ptx: 8.5}
  12.8: {driver: 570.26, ptx: 8.7, gcc: 14, updates: [61, 93],
         adds: [100, 100a, 101, 101a, 120, 120a]}
  12.9: {driver: 575.51, ptx: 8.8, gcc: 14, updates: [41, 86],
         adds: [100f, 101f, 103, 103a, 103f, 120f, 121, 121a, 121f]}
  13.0: {driver: 580.65, ptx: 9.0, gcc: 15, updates: [48, 88, 88], adds: [88, 110, 110a, 110f],
         drops: [50, 52, 53, 60, 61, 62, 70, 72, 101, 101a, 101f]}
  13.1: {driver: 590.44, ptx: 9.1, gcc: 15, updates: [80, 115]}
  13.2: {driver: 595.45, ptx: 9.2, gcc: 15, updates: [51, 78, 86]}
  13.3: {driver: 610.43, ptx: 9.3, gcc: 15}
  13.4: {driver: 615, ptx: 9.4, gcc: 16, adds: [107, 107a, 107f]}
  13.5: {driver: 620, ptx: 9.5, gcc: 16}

# ptxas can miscompile nested divergent branches, for these GPUs and later ones, until that release.
assembler_fault: {from_toolkit: 12.8, from_gpu: 10.0, fixed_in: 13.2.86}

# The first toolkit whose nvcc has --concat. Older drivers do not see the images that it packs.
concat_from: 13.4

# GPUs by compute capability, the best known first. A name fits any text that has all its words,
# and the fullest name wins. A two-digit number is a series: until one of its products is listed,
# RTX 30 covers the RTX 3090.
gpus:
  5.0: [GTX 750, GTX 960M, M10, GTX 745, GTX 850M, GTX 850A, GTX 860M, GTX 950M, GTX 950A, GTX 960A,
        830M, GeForce 830A, 840M, GeForce 840A, 845M, 920MX, 930M, GeForce 930A, 930MX, 940M,
        GeForce 940A, 940MX, 945M, GeForce 945A, MX110, MX130, K620, K620M, K1200, K2200, K2200M,
        M500M, M520, M600M, M620, M1000M, M1200, M2000M, NVS 810, N15M, XN50LP]
  5.2: [GTX 980, M60, M40, GTX 950, GTX 960, GTX 965M, GTX 970, GTX 970M, GTX 980M, GTX TITAN X,
        Tesla M4, M6, M2000, M2200, M3000, M3000M, M4000, M4000M, M5000, M5000M, M5500, M5500M,
        M6000, XN70, XN90]
  5.3: [Jetson Nano, TX1, Tegra X1]
  6.0: [P100, GP100]
  6.1: [GTX 1080, P40, P4, P6, GT 1010, GT 1030, GTX 1050, GTX 1060, GTX 1070, TITAN X Pascal,
        TITAN Xp, MX150, MX230, MX250, MX330, MX350, P102, P104, P106, P400, P500, P520, P600, P620,
        P1000, P2000, P2200, P3000, P3200, P4000, P4200, P5000, P5200, P6000, D1450, D1480, XN31LP,
        XN51LP, XN71, XN72, XN91]
  6.2: [TX2, TX2i, Tegra X2]
  7.0: [V100, V100S, TITAN V, GV100, PG500, PG503]
  7.2: [Xavier]
  7.5: [T4, T4G, RTX 20, GTX 16, Quadro RTX, T10, RTX 2060, RTX 2070, RTX 2080, GTX 1630, GTX 1650,
        GTX 1660, TITAN RTX, RTX 8000, GRID RTX 6000, MX450, MX550, T400, T400E, T500, T550, T600,
        T1000, T1200, T2000, CMP 30HX, CMP 40HX, CMP 50HX, DGX Display, T10x, D2450, D2480, XN92]
  8.0: [A100, A800, A30, A100X, A30X, AX800, PG506, PG509, CMP 170HX]
  8.6: [RTX 30, A10, A40, A6000, A2, A10G, A10M, A16, RTX 2050, RTX 3050, RTX 3060, RTX 3070,
        RTX 3080, RTX 3090, A400, A500, A1000, A2000, A3000, A4000, A4000H, A4500, A5000, A5500,
        MX570, CMP 70HX, CMP 90HX]
  8.7: [Orin, Jetson Orin Nano]
  8.9: [RTX 40, L4, L40S, RTX Ada, L2, L20, L40, L40G, RTX 3050 A, RTX 4050, RTX 4060, RTX 4070,
        RTX 4080, RTX 4090, RTX 5880]
  9.0: [H100, H200, GH200, H800, H20]
  10.0: [B200, GB200, B100]
  10.3: [B300, GB300]
  10.7: [Rubin]
  11.0: [Thor, Jetson T4000, Jetson T5000]
  12.0: [RTX 50, RTX PRO Blackwell, RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX 6000D,
         RTX PRO 500, RTX PRO 1000, RTX PRO 2000, RTX PRO 3000, RTX PRO 4000, RTX PRO 4500,
         RTX PRO 5000, RTX PRO 6000]
  12.1: [GB10, DGX Spark]

# The GPUs on which NVIDIA's cuda-compat package lets a driver run a newer toolkit's code.
datacenter: [Tesla, M10, M40, M60, P4, P6, P40, P100, V100, V100S, T4, T4G, A2, A10, A10G, A10M,
             A16, A30, A30X, A40, A100, A100X, A800, AX800, L2, L4, L20, L40, L40G, L40S, H20, H100,
             H200, H800, GH200, B100, B200, GB200, B300, GB300, Rubin, Blackwell Server]

# The driver branches on which NVIDIA supports that package.
compat_branches: [535, 570, 580, 590, 595, 610]

# Libraries that ask which GPU they have and choose among their own kernels, by the end of their
# path. Some of their code is for other GPUs on purpose. NVIDIA's own need no row.
choosers: [libtorch_cuda*, libonnxruntime_providers_cuda*, vllm/_*, vllm/vllm_flash_attn/_*,
           xformers/_*, xformers/flash_attn_3/_*]

# The first and last Linux driver branches that know each capability. Jetson's come with the board.
drivers:
  5.0: {first: 334, last: 580}
  5.2: {first: 343, last: 580}
  6.0: {first: 361, last: 580}
  6.1: {first: 367, last: 580}
  7.0: {first: 384, last: 580}
  7.5: {first: 410}
  8.0: {first: 450}
  8.6: {first: 455}
  8.9: {first: 520}
  9.0: {first: 520}
  10.0: {first: 570}
  10.3: {first: 580}
  10.7: {first: 615}
  11.0: {first: 580}
  12.0: {first: 570}
  12.1: {first: 580}

# Jetson parts stand apart: the first toolkit whose desktop cubins they run, if any.
jetson: {5.3: never, 6.2: never, 7.2: never, 8.7: 13.2, 10.1: never, 11.0: never}

# Capabilities that a later toolkit gave a new number.
renamed: {10.1: 11.0}

# Names that stand for several targets in an arch list, as in PyTorch.
generations:
  Kepler: [sm_35, compute_35]
  Kepler+Tesla: [sm_37]
  Maxwell: [sm_50, sm_52, compute_52]
  Maxwell+Tegra: [sm_53]
  Pascal: [sm_60, sm_61, compute_61]
  Volta: [sm_70, compute_70]
  Volta+Tegra: [sm_72]
  Turing: [sm_75, compute_75]
  Ampere: [sm_80, sm_86, compute_86]
  Ampere+Tegra: [sm_87]
  Ada: [sm_89, compute_89]
  Hopper: [sm_90, compute_90]
  Blackwell: [sm_100, sm_103, sm_120, sm_121, compute_121]
  Blackwell+Tegra: [sm_110]
  Rubin: [sm_107, compute_107]

pytorch:
  # What `pip install torch==VERSION` gives on x86-64: the last release for each toolkit.
  wheels:
    2.16.0: {cuda: 13.2, targets: [75, 80, 86, 90, 100, 120],
             with: {torchvision: 0.29.2, torchaudio: 2.11.1}}
    2.14.1: {cuda: 13.0, targets: [75, 80, 86, 90, 100, 120],
             with: {torchvision: 0.29.1, torchaudio: 2.11.0}}
    2.10.0: {cuda: 12.8, targets: [70, 75, 80, 86, 90, 100, 120],
             with: {torchvision: 0.25.0, torchaudio: 2.10.0}}
    2.7.1: {cuda: 12.6, targets: [50, 60, 70, 75, 80, 86, 90],
            with: {torchvision: 0.22.1, torchaudio: 2.7.1}}
    2.0.1: {cuda: 11.7, targets: [50, 60, 70, 75, 80, 86],
            with: {torchvision: 0.15.2, torchaudio: 2.0.2}}
  # Its extension builder rejects these, until the release given.
  late_targets: {8.8: never, 10.1: never, 10.7: 2.14}
  # Its CMake build's names. Each means those of the targets that the toolkit has.
  lists:
    All: [35, 50, 52, 80, 86, 89, 90, 100, 107, 120]
    Common: [50, 80, 86, 89, 90, 90a, 100, 100a, 101a, 107, 107a, 110a, 120, 120a]
