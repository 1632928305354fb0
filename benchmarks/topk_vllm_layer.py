"""Times vLLM's whole DeepSeek V3.2 indexer layer in decoding, with vLLM's top-k and with ours.

It needs vLLM installed, and a Hopper GPU. The weights and the cache are random.
"""

import os
import tempfile
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from topk import layers
from topk.layers import HEAD, HEADS, HIDDEN, LONGEST, PAGE, QUERY_RANK, ROTATED, Batch, K
from torch import Tensor
from vortex_topk._frameworks.vllm import register


def vllm(name: str) -> Any:
    return import_module(f"vllm.{name}")


def make_layer(config: Any) -> tuple[Any, Any]:
    """The layer, and its rotary embedding."""
    sizes = SimpleNamespace(
        index_topk=K, index_n_heads=HEADS, index_head_dim=HEAD, qk_rope_head_dim=ROTATED
    )
    # The layer reads only these of a model's settings.
    settings = SimpleNamespace(
        model_config=SimpleNamespace(max_model_len=LONGEST),
        attention_config=SimpleNamespace(sparse_mla_prefill_workspace_factor=5),
    )
    out = torch.empty(max(layers.REQUESTS), K, dtype=torch.int32)
    layer = vllm("model_executor.models.deepseek_v2").Indexer(
        settings, sizes, HIDDEN, QUERY_RANK, None, config.cache_config, out, "indexer"
    )
    layers.randomize(layer.wq_b, layer.wk_weights_proj)
    return layer, vllm("model_executor.layers.rotary_embedding").get_rope(ROTATED, LONGEST)


def make_step(config: Any, layer: Any, rotary: Any, batch: Batch) -> layers.Step:
    cache, lengths = batch.cache.view(len(batch.cache), PAGE, -1), batch.lengths.view(-1, 1)
    multiprocessors = torch.cuda.get_device_properties().multi_processor_count
    schedule = vllm("utils.deep_gemm").get_paged_mqa_logits_metadata(lengths, PAGE, multiprocessors)
    indexer = vllm("v1.attention.backends.mla.indexer")
    ones = torch.ones_like(batch.lengths)
    decode = indexer.DeepSeekV32IndexerDecodeMetadata(batch.table, lengths, ones, False, schedule)
    metadata = indexer.DeepseekV32IndexerMetadata(
        batch.lengths, batch.length, batch.slots, batch.requests, batch.requests, 0, 0, decode
    )

    def step() -> Tensor:
        layer.k_cache.kv_cache = cache
        with vllm("forward_context").set_forward_context({layer.k_cache.prefix: metadata}, config):
            layer(batch.hidden, batch.queries, batch.positions, rotary)
        chosen: Tensor = layer.topk_indices_buffer[: batch.requests]
        return chosen

    return step


def measure() -> list[layers.Record]:
    os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")  # there is only one rank
    config = vllm("config").VllmConfig()
    with vllm("config").set_current_vllm_config(config), tempfile.TemporaryDirectory() as folder:
        distributed = vllm("distributed")
        distributed.init_distributed_environment(1, 0, f"file://{folder}/ranks", 0, "gloo")
        distributed.initialize_model_parallel()
        vllm("v1.worker.workspace").init_workspace_manager(torch.device("cuda", 0))
        torch.manual_seed(0)
        torch.set_default_dtype(torch.bfloat16)  # type: ignore[no-untyped-call]
        with torch.device("cuda"), torch.inference_mode():
            parts = make_layer(config)
            steps = {batch: make_step(config, *parts, batch) for batch in layers.random_batches()}
            return list(layers.compare(steps, register))


if __name__ == "__main__":
    layers.main(__doc__, "vLLM", measure)
