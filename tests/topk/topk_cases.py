"""Inputs and oracles for the top-k tests. The oracles are a stable sort on the CPU, row by row."""

import torch
import vortex_topk

DTYPES = [torch.bfloat16, torch.float16, torch.float32]
UNTOUCHED = -7


def bits(scores):
    return scores.view(torch.int32 if scores.dtype == torch.float32 else torch.int16)


def _normal(n, dtype, generator):
    return torch.randn(n, generator=generator)


def _any_bits(n, dtype, generator):
    raw = torch.randint(256, (n * dtype.itemsize,), dtype=torch.uint8, generator=generator)
    return raw.view(dtype) if n else torch.empty(0)


def _special(n, dtype, generator):
    limits = torch.finfo(dtype)
    subnormal = limits.smallest_normal * limits.eps
    values = torch.tensor([torch.nan, torch.inf, limits.max, 1.0, subnormal, 0.0]).to(dtype)
    signed = torch.cat([bits(values), bits(values) ^ torch.iinfo(bits(values).dtype).min])
    return signed[torch.randint(len(signed), (n,), generator=generator)].view(dtype)


def _zeros(n, dtype, generator):
    return torch.randn(n, generator=generator) * 0.0


def _outlier(n, dtype, generator):
    scores = torch.randn(n, generator=generator)
    scores[n // 2 : n // 2 + 1] = 3e4
    return scores


DISTRIBUTIONS = {
    "normal": _normal,
    "any bits": _any_bits,
    "special": _special,
    "signed zeros": _zeros,
    "outlier": _outlier,
    "few values": lambda *a: _normal(*a).round(),
    "ascending": lambda *a: _normal(*a).sort().values,
    "descending": lambda *a: _normal(*a).sort(descending=True).values,
    "clustered": lambda *a: -1 + _normal(*a) / 10000,
    "masked": lambda *a: (_normal(*a) - 2.5).relu().log(),
    "periodic spikes": lambda n, *a: _normal(n, *a) + 8 * (torch.arange(n) % 64 == 0),
    "plateau": lambda *a: _normal(*a).clamp(max=1),
    "all -inf": lambda n, *_: torch.full((n,), -torch.inf),
    "softmax": lambda *a: (4 * _normal(*a)).softmax(0),
}


def make_scores(rows, n, dtype, seed=0):
    """Each row has the next distribution."""
    generator = torch.Generator().manual_seed(seed)
    makers = list(DISTRIBUTIONS.values())
    scores = torch.empty(rows, n, dtype=dtype)
    for row in range(rows):
        scores[row] = makers[(seed + row) % len(makers)](n, dtype, generator).to(dtype)
    return scores


def make_pages(*shape):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(2**31 - 1, shape, dtype=torch.int32, generator=generator)


def int32(values, device="cpu"):
    return torch.as_tensor(values, dtype=torch.int32, device=device)


def best_first(row, k):
    return torch.sort(row, descending=True, stable=True).indices[:k]


def expected_topk(scores, k, lengths=None, by_score=True):
    rows, n = scores.shape
    indices = torch.full((rows, k), -1)
    values = torch.full((rows, k), -torch.inf, dtype=scores.dtype)
    for row in range(rows):
        length = n if lengths is None else max(int(lengths[row]), 0)
        best = best_first(scores[row, :length], k)
        best = best if by_score else best.sort().values
        indices[row, : len(best)] = best
        bits(values)[row, : len(best)] = bits(scores)[row, best]
    return values, indices


def expected_pages(scores, pages, lengths, k, bos=0, eos=0):
    rows, n = scores.shape
    out = torch.full((rows, bos + k + eos), -1, dtype=torch.int32)
    for row in range(rows):
        length = min(max(int(lengths[row]), 0), n)
        kept = torch.arange(length)
        if length > bos + k + eos:
            middle = best_first(scores[row, bos : length - eos], k).sort().values + bos
            kept = torch.cat([kept[:bos], middle, kept[length - eos :]])
        out[row, : len(kept)] = pages[row, kept]
    return out


def expected_output(x, offsets, out_offsets, pages, out_size, ks, bos, eos):
    """`ks` has each row's k, or None for a row that must be left alone."""
    out = torch.full((out_size,), UNTOUCHED, dtype=torch.int32)
    for row, k in enumerate(ks):
        first, end = int(offsets[row]) + bos, int(offsets[row + 1]) - eos
        if k and end - first > k:
            start = int(out_offsets[row]) + bos
            out[start : start + k] = pages[first + best_first(x[first:end], k)]
    return out


def expected_positions(scores, k, lengths, starts=None):
    """Each window's winners, counted from its start."""
    out = torch.full((len(scores), k), -1, dtype=torch.int32)
    for row, length in enumerate(lengths.tolist()):
        start = 0 if starts is None else int(starts[row])
        if start >= 0:
            best = best_first(scores[row, start : start + max(length, 0)], k).sort().values
            out[row, : len(best)] = best
    return out


def expected_slots(positions, table, page_size, batches=None, page_starts=None):
    out = torch.full_like(positions, -1)
    for row, wanted in enumerate(positions.long()):
        batch = row if batches is None else int(batches[row])
        first = 0 if page_starts is None else int(page_starts[row])
        if 0 <= batch < len(table) and first >= 0:
            pages = table[batch, first:]
            wanted = wanted[(wanted >= 0) & (wanted < len(pages) * page_size)]
            out[row, : len(wanted)] = pages[wanted // page_size] * page_size + wanted % page_size
    return out


def expected_table(scores, table, lengths, ks, bos, eos):
    out = torch.full_like(table, UNTOUCHED)
    for row, (length, k) in enumerate(zip(lengths, ks, strict=True)):
        if 0 < k < min(length, scores.shape[1]) - bos - eos:
            end = min(length, scores.shape[1]) - eos
            best = best_first(scores[row, bos:end], k).sort().values
            out[row, bos : bos + k] = table[row, best + bos]
    return out


def assert_same(got, wanted):
    """Bit for bit, so that NaN and the sign of zero count."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = (bits(t) if t.is_floating_point() else t for t in (got.cpu(), wanted.cpu()))
    wrong = (got != wanted).nonzero()
    assert len(wrong) == 0, f"{len(wrong)} entries differ, first at {wrong[0].tolist()}"


def check_topk(scores, k, lengths=None, by_score=True):
    on_device = None if lengths is None else lengths.to(scores.device)
    values, indices = vortex_topk.topk(scores, k, lengths=on_device, sorted=by_score)
    wanted_values, wanted_indices = expected_topk(scores.cpu(), k, lengths, by_score)
    assert_same(indices, wanted_indices)
    assert_same(values, wanted_values)


def check_select_pages(scores, k, lengths, bos=0, eos=0):
    pages, device = make_pages(*scores.shape), scores.device
    out = torch.full((len(scores), bos + k + eos), UNTOUCHED, dtype=torch.int32, device=device)
    vortex_topk.select_pages(
        scores, pages.to(device), lengths.to(device), k, reserved_bos=bos, reserved_eos=eos, out=out
    )
    assert_same(out, expected_pages(scores.cpu(), pages, lengths, k, bos, eos))


def check_topk_output(scores, k, lengths, bos=0, eos=0, hint=None):
    """Packs each row's first `lengths` scores. A list for `k` makes the nine-argument call."""
    (rows, n), device = scores.shape, scores.device
    lengths = lengths.clamp(0, n).tolist()
    ks = k if isinstance(k, list) else [k] * rows
    x = torch.cat([row[:length] for row, length in zip(scores.cpu(), lengths, strict=True)])
    offsets = int32([0, *lengths]).cumsum(0).int()
    out_offsets = int32([0, *(bos + each + eos for each in ks)]).cumsum(0).int()
    pages, size = make_pages(len(x)), int(out_offsets[-1])
    out = torch.full((size,), UNTOUCHED, dtype=torch.int32, device=device)
    sizes = (rows, *([] if isinstance(k, list) else [k]), bos, eos, n if hint is None else hint)
    vortex_topk.topk_output(*(t.to(device) for t in (x, offsets, out_offsets, pages)), out, *sizes)
    assert_same(out, expected_output(x, offsets, out_offsets, pages, size, ks, bos, eos))


def check_transforms(scores, k, lengths, starts=None, page_size=64):
    """Both transforms. With starts, rows also share a table, at other starts there."""
    (rows, n), device = scores.shape, scores.device
    table = make_pages(rows, n // page_size + 4) // page_size
    windows = {"row_starts": starts}
    if starts is not None:
        windows["row_to_batch"] = int32(range(rows)).flip(0) // 2
        windows["page_table_row_starts"] = int32(range(rows)) % 4
    positions = expected_positions(scores.cpu(), k, lengths, starts)
    slots = expected_slots(positions, table, page_size, *list(windows.values())[1:])
    windows = {name: each if each is None else each.to(device) for name, each in windows.items()}
    lengths, raw = lengths.to(device), torch.full_like(slots, UNTOUCHED, device=device)
    got = vortex_topk.top_k_page_table_transform(
        scores, table.to(device), lengths, k, **windows, page_size=page_size, out_raw_indices=raw
    )
    assert_same(raw, positions)
    assert_same(got, slots)
    offsets = int32(range(rows)) * 1000 - 7
    got = vortex_topk.top_k_ragged_transform(
        scores, offsets.to(device), lengths, k, row_starts=windows["row_starts"]
    )
    assert_same(got, torch.where(positions < 0, -1, positions + offsets[:, None]))


def check_topk_output_table(scores, ks, lengths, bos=0, eos=0, block_size=16):
    """`ks` and `lengths` count pages, and each row's last page is partly filled."""
    (rows, n), device = scores.shape, scores.device
    table, unused = make_pages(rows, n), int32(range(rows)) % block_size
    dense, sparse = lengths * block_size - unused, (int32(ks) + bos + eos) * block_size - unused
    out = torch.full_like(table, UNTOUCHED, device=device)
    inputs = (t.to(device) for t in (scores.reshape(-1, 1, 1), dense, sparse, table))
    vortex_topk.topk_output_table(*inputs, out, rows, bos, eos, n, block_size)
    assert_same(out, expected_table(scores.cpu(), table, lengths.tolist(), ks, bos, eos))


def check_repeated(scores, k, lengths, rows):
    """Fills `rows` rows with copies, as many calls as it takes to include each."""
    wanted = expected_positions(scores, k, lengths).cuda()
    scores, lengths = scores.cuda(), lengths.cuda()
    for first in range(0, len(scores), rows):
        which = torch.arange(first, first + rows, device="cuda") % len(scores)
        zeros = lengths.new_zeros(rows)
        got = vortex_topk.top_k_ragged_transform(scores[which], zeros, lengths[which], k)
        assert_same(got, wanted[which])


def check_all(scores, k, lengths, bos=0, eos=0):
    check_topk(scores, k, lengths, by_score=True)
    check_topk(scores, k, lengths, by_score=False)
    check_select_pages(scores, k, lengths, bos, eos)
    check_topk_output(scores, k, lengths, bos, eos)
    check_transforms(scores, k, lengths, int32(range(len(scores))) * bos if bos else None)
    check_topk_output_table(scores, [k] * len(scores), lengths, bos, eos)
