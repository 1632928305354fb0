"""Times SGLang's whole DeepSeek V3.2 indexer layer in decoding, with SGLang's top-k and with ours.

It needs SGLang installed, and a Hopper GPU. The weights and the cache are random.
"""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from topk import layers
from topk.layers import PAGE, Batch, Record, Step
from torch import Tensor
from vortex_topk._frameworks.sglang import register


def sglang(name: str) -> Any:
    return import_module(f"sglang.{name}")


def make_layer(indexer: Any) -> Any:
    layer = indexer.Indexer(
        hidden_size=layers.HIDDEN,
        index_n_heads=layers.HEADS,
        index_head_dim=layers.HEAD,
        rope_head_dim=layers.ROTATED,
        index_topk=layers.K,
        q_lora_rank=layers.QUERY_RANK,
        max_position_embeddings=layers.LONGEST,
        rope_theta=10000,
        layer_id=0,
        scale_fmt="ue8m0",
        alt_stream=torch.cuda.Stream(),  # type: ignore[no-untyped-call]
    )
    layers.randomize(layer.wq_b, layer.wk, layer.weights_proj)
    return layer


def make_metadata(layer: Any, batch: Batch) -> Any:
    """What the attention backend prepares once a step, for all of a model's layers."""
    attention = SimpleNamespace(
        page_size=PAGE,
        real_page_table=batch.table,
        cache_seqlens_int32=batch.lengths,
        dsa_seqlens_expanded=batch.lengths,
        dsa_extend_seq_lens_list=[1] * batch.requests,
        cu_seqlens_q=torch.arange(batch.requests + 1, dtype=torch.int32),
        topk_indices_offset=None,
        topk_v2_plan=sglang("kernels.ops.attention.dsv4.topk").plan_topk_v2(batch.lengths),
    )
    schedule = sglang("srt.layers.attention.dsa.utils").resolve_paged_mqa_logits_metadata_fn()
    lengths = batch.lengths.view(-1, 1)
    metadata = sglang("srt.layers.attention.dsa.dsa_indexer_metadata")
    return metadata.DSAIndexerMetadata(
        attention,
        metadata.TopkTransformMethod.PAGED,
        paged_mqa_schedule_metadata=schedule(lengths, PAGE, layer.sm_count),
        paged_mqa_ctx_lens_2d=lengths,
    )


def make_step(layer: Any, batch: Batch) -> Step:
    # The layer reads only these of the cache's pool, the attention backend and the batch.
    pool = SimpleNamespace(
        index_page_size=PAGE, get_index_k_with_scale_buffer=lambda layer_id: batch.cache
    )
    metadata = make_metadata(layer, batch)
    backend = SimpleNamespace(token_to_kv_pool=pool, get_indexer_metadata=lambda *_: metadata)
    forward_batch = SimpleNamespace(
        forward_mode=sglang("srt.model_executor.forward_mode").ForwardMode.DECODE,
        seq_lens=batch.lengths,
        out_cache_loc=batch.slots,
        attn_cp_metadata=None,
    )
    contexts = sglang("srt.model_executor.forward_context")

    def step() -> Tensor:
        with contexts.forward_context(contexts.ForwardContext(backend)):
            slots: Tensor = layer(batch.hidden, batch.queries, batch.positions, forward_batch, 0)
        return slots

    return step


def measure() -> list[Record]:
    # "dummy" is SGLang's name for no model: nothing is fetched, and no setting is worked out.
    settings = sglang("srt.server_args").ServerArgs(
        model_path="dummy", device="cuda", chunked_prefill_size=-1
    )
    runtime = sglang("srt.runtime_context")
    runtime.publish(settings, role="scheduler", ranks=runtime.SpawnRanks(world_rank=0, gpu_id=0))
    indexer = sglang("srt.layers.attention.dsa.dsa_indexer")
    sglang("srt.layers.deep_gemm_wrapper").update_deep_gemm_config(0)
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)  # type: ignore[no-untyped-call]
    with torch.device("cuda"):
        layer = make_layer(indexer)
        steps = {batch: make_step(layer, batch) for batch in layers.random_batches()}
    # As in a server's graphs, the layer then prepares its keys on a second stream.
    capture_mode = sglang("srt.model_executor.runner_utils.capture_mode").model_capture_mode
    with capture_mode(), torch.no_grad():
        return list(layers.compare(steps, register, returns_slots=True))


if __name__ == "__main__":
    layers.main(__doc__, "SGLang", measure)
