"""Bad input raises an exception that names the cause."""

import pytest
import torch
import vsa_kernel
from vsa_cases import as_indices, make_case


def zeros(*shape, dtype=torch.bfloat16):
    return torch.zeros(shape, dtype=dtype)


def call(function, arguments, changes, device):
    moved = {
        name: x.to(device) if torch.is_tensor(x) and not x.is_meta else x
        for name, x in changes.items()
    }
    return function(**arguments | moved)


def common_arguments(case):
    return {"q": case.q, "k": case.k, "v": case.v, "variable_block_sizes": case.k_sizes}


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        (dict.fromkeys("qkv", zeros(1, 2, 128, 96)), ValueError, "head dimension is 96"),
        (dict.fromkeys("qkv", zeros(1, 2, 128, 64).float()), TypeError, "bfloat16 or all be"),
        ({"v": zeros(1, 2, 128, 64).half()}, TypeError, "bfloat16 or all be"),
        ({"q": zeros(2, 128, 64)}, ValueError, r"q must be \[B, H, S, D\]"),
        ({"q": None}, TypeError, "q must be a tensor"),
        ({"q": zeros(1, 2, 100, 64)}, ValueError, "100 tokens, which is not a multiple"),
        ({"q": zeros(1, 3, 128, 64)}, ValueError, "must agree in batch, heads"),
        ({"v": zeros(1, 2, 64, 64)}, ValueError, "k and v in length"),
        ({"k": zeros(1, 2, 128, 64).to("meta")}, ValueError, "k is on meta"),
        ({"variable_block_sizes": torch.tensor([64])}, ValueError, "one size for each block"),
        ({"variable_block_sizes": [64, 64]}, TypeError, "must be a tensor, not list"),
        ({"q_variable_block_sizes": torch.ones(2)}, TypeError, "must hold integers"),
        ({"topk": -1}, ValueError, "must not be negative"),
        ({"topk": 1.5}, TypeError, "topk must be an int"),
        ({"block_size": 32}, ValueError, "64, 128 or 256"),
        ({"block_size": (4, 4, 5)}, ValueError, "64, 128 or 256"),
        ({"block_size": (-4, -4, 4)}, ValueError, "three positive ints"),
        ({"block_size": (8, 8)}, ValueError, "three positive ints"),
        ({"block_size": None}, ValueError, "three positive ints"),
        ({"compress_attn_weight": zeros(1, 128, 2, 64)}, ValueError, "does not broadcast"),
    ],
)
def test_video_sparse_attn(device, changes, error, words):
    case = make_case(device, [64, 64])
    arguments = common_arguments(case) | {"q_variable_block_sizes": case.q_sizes, "topk": 1}
    with pytest.raises(error, match=words):
        call(vsa_kernel.video_sparse_attn, arguments, changes, device)


@pytest.mark.parametrize(
    ("block_map", "error", "words"),
    [
        (zeros(2, 2, 2, dtype=torch.uint8), TypeError, "must be bool"),
        (zeros(2, 2, 3, dtype=torch.bool), ValueError, r"\[1, 2, 2, 2\]"),
        (zeros(2, 2, dtype=torch.bool), ValueError, "with or without B"),
    ],
)
def test_block_sparse_attn(device, block_map, error, words):
    arguments = common_arguments(make_case(device, [64, 64]))
    with pytest.raises(error, match=words):
        call(vsa_kernel.block_sparse_attn, arguments, {"block_map": block_map}, device)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"q2k_idx": zeros(1, 2, 2, 2)}, TypeError, "q2k_idx must hold integers"),
        ({"q2k_idx": zeros(1, 2, 3, 2, dtype=torch.int32)}, ValueError, "B, H, Nq, M"),
        ({"q2k_num": zeros(2, 2, dtype=torch.int32)}, ValueError, "q2k_num must have the shape"),
    ],
)
def test_block_sparse_attn_from_indices(device, changes, error, words):
    case = make_case(device, [64, 64])
    indices, counts = as_indices(case.block_map)
    arguments = common_arguments(case) | {"q2k_idx": indices, "q2k_num": counts}
    with pytest.raises(error, match=words):
        call(vsa_kernel.block_sparse_attn_from_indices, arguments, changes, device)


def test_tiling():
    with pytest.raises(ValueError, match="dit_seq_shape must be three positive ints"):
        vsa_kernel.build_vsa_metadata((4, 0, 4), device="cpu")
    with pytest.raises(ValueError, match="64, 128 or 256"):
        vsa_kernel.build_vsa_metadata((4, 4, 4), (2, 2, 2), device="cpu")
    metadata = vsa_kernel.build_vsa_metadata((4, 4, 5), device="cpu")
    with pytest.raises(ValueError, match="128 tokens, but the metadata's grid has 80"):
        vsa_kernel.tile(zeros(1, 128, 2, 64), metadata)
    with pytest.raises(ValueError, match="once tiled, has 128"):
        vsa_kernel.untile(zeros(1, 80, 2, 64), metadata)
    with pytest.raises(TypeError, match="build_vsa_metadata returns"):
        vsa_kernel.tile(zeros(1, 80, 2, 64), {})
