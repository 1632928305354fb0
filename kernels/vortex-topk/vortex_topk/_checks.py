"""Argument checks, each of which names the argument, the cause and the fix."""

import math
from numbers import Integral

import torch
from torch import Tensor

_SCORE_DTYPES = (torch.bfloat16, torch.float16, torch.float32)
_LARGEST = 2**31 - 1


def check_topk(scores: Tensor, k: int, lengths: Tensor | None, by_score: bool) -> None:
    _check_rows(scores)
    _check_size("k", k)
    if k > scores.shape[-1]:
        raise ValueError(f"k is {k}, but a row has {scores.shape[-1]} scores. Use a smaller k.")
    if lengths is not None:
        _check_lengths(lengths, scores)
    if not isinstance(by_score, int):
        raise TypeError(f"sorted is a {type(by_score).__name__}. Pass True or False.")


def check_select_pages(
    scores: Tensor, page_table: Tensor, lengths: Tensor, k: int, bos: int, eos: int
) -> None:
    _check_rows(scores)
    _check_int32("page_table", page_table, scores)
    if scores.dim() != 2 or page_table.shape != scores.shape:
        raise ValueError(
            f"scores is {list(scores.shape)} and page_table is {list(page_table.shape)}. "
            "Make both [rows, n]."
        )
    _check_lengths(lengths, scores)
    _check_size("k", k)
    _check_size("reserved_bos", bos)
    _check_size("reserved_eos", eos)
    _check_size("reserved_bos + k + reserved_eos", bos + k + eos)


def check_select_pages_into(
    scores: Tensor, page_table: Tensor, lengths: Tensor, k: int, bos: int, eos: int, out: Tensor
) -> None:
    check_select_pages(scores, page_table, lengths, k, bos, eos)
    _check_int32("out", out, scores)
    rows, width = scores.shape[0], bos + k + eos
    if out.shape != (rows, width):
        raise ValueError(
            f"out is {list(out.shape)}. Make it [rows, reserved_bos + k + reserved_eos], "
            f"which is {[rows, width]}."
        )
    if out.numel() and ((width > 1 and out.stride(1) != 1) or (rows > 1 and out.stride(0) < width)):
        raise ValueError(
            f"out has strides {list(out.stride())}. Pass one whose rows are contiguous and do not "
            "overlap."
        )


def check_topk_output(
    x: Tensor,
    offsets: Tensor,
    out_offsets: Tensor,
    pages: Tensor,
    out: Tensor,
    rows: int,
    k: int | None,
    bos: int,
    eos: int,
    hint: int,
) -> None:
    _check_scores("x", x)
    _check_int32("dense_kv_indptr", offsets, x)
    _check_int32("sparse_kv_indptr", out_offsets, x)
    for name, tensor in (("dense_kv_indices", pages), ("sparse_kv_indices", out)):
        _check_int32(name, tensor, x)
        if tensor.dim() == 2:
            raise ValueError(
                f"{name} is {list(tensor.shape)}, a two-dimensional block table, but topk_output "
                "takes packed pages. Use select_pages for a table."
            )
    if x.dim() == 0 or x.numel() != x.shape[0]:
        raise ValueError(f"x is {list(x.shape)}. Pass packed scores, as [S] or [S, 1, 1].")
    _check_size("eff_batch_size", rows)
    _check_size("topk_val", 0 if k is None else k)
    _check_size("reserved_bos", bos)
    _check_size("reserved_eos", eos)
    _check_integer("max_num_pages", hint)
    for name, tensor, needed in (
        ("dense_kv_indptr", offsets, rows + 1),
        ("sparse_kv_indptr", out_offsets, rows + 1 if k is None else rows),
    ):
        if rows and tensor.numel() < needed:
            raise ValueError(
                f"{name} has {tensor.numel()} entries, but eff_batch_size={rows} needs {needed}. "
                "Check the batch size and the order of the arguments."
            )
    if not out.is_contiguous():
        raise ValueError("sparse_kv_indices is written in place. Pass a contiguous tensor.")


def _check_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}. Pass a torch.Tensor.")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} is sparse or nested. Pass a dense tensor.")


def _check_scores(name: str, scores: Tensor) -> None:
    _check_tensor(name, scores)
    if scores.dtype not in _SCORE_DTYPES:
        raise TypeError(f"{name} is {scores.dtype}. Convert it to bfloat16, float16 or float32.")


def _check_rows(scores: Tensor) -> None:
    _check_scores("scores", scores)
    if scores.dim() == 0:
        raise ValueError("scores has no dimension to select along. Pass [..., n].")
    if scores.shape[-1] > _LARGEST or math.prod(scores.shape[:-1]) > _LARGEST:
        raise ValueError(
            f"scores is {list(scores.shape)}, but the number of rows and their length must each be "
            "below 2^31. Split the call."
        )


def _check_int32(name: str, tensor: Tensor, scores: Tensor) -> None:
    _check_tensor(name, tensor)
    if tensor.dtype != torch.int32:
        raise TypeError(f"{name} is {tensor.dtype}. Convert it to int32.")
    if tensor.device != scores.device:
        raise ValueError(
            f"{name} is on {tensor.device}, but the scores are on {scores.device}. "
            "Move them to one device."
        )


def _check_lengths(lengths: Tensor, scores: Tensor) -> None:
    _check_int32("lengths", lengths, scores)
    rows = scores.shape[:-1]
    if lengths.shape != rows and lengths.shape != (math.prod(rows),):
        raise ValueError(
            f"lengths is {list(lengths.shape)}, but scores is {list(scores.shape)}. "
            f"Pass one length for each row, as {list(rows)}."
        )


def _check_integer(name: str, value: object) -> None:
    if not isinstance(value, Integral | torch.SymInt):
        raise TypeError(f"{name} is a {type(value).__name__}. Pass an int.")


def _check_size(name: str, value: int) -> None:
    _check_integer(name, value)
    if value < 0 or value > _LARGEST:
        raise ValueError(f"{name} is {value}. Use a value from 0 to 2^31 - 1.")
