"""A random one-layer model with 8-bit weights, on a prompt and one more token, against NumPy."""

import struct
import tempfile
from pathlib import Path

import llama_cpp
import numpy as np

WIDTH, HEADS, TOKENS, EPSILON = 256, 4, 41, 1e-5
STEP = 2.0**-10  # of a weight, and exact in 16 bits
NORMS = ["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"]
MATRICES = ["token_embd", "output", "blk.0.attn_output", *(f"blk.0.attn_{x}" for x in "qkv")]
MATRICES += [f"blk.0.ffn_{part}" for part in ("gate", "up", "down")]
SETTINGS = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "none",
    "llama.vocab_size": WIDTH,
    "llama.context_length": 256,
    "llama.block_count": 1,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": WIDTH,
    "llama.attention.head_count": HEADS,
    "llama.attention.layer_norm_rms_epsilon": EPSILON,
}


def text(words):
    return struct.pack("<Q", len(words)) + words.encode()


def gguf(matrices):
    """Version 3 of the format. Every tensor's size is a multiple of its alignment, 32."""
    head = b"GGUF" + struct.pack("<IQQ", 3, len(NORMS) + len(matrices), len(SETTINGS))
    for key, value in SETTINGS.items():
        if isinstance(value, str):
            head += text(key) + struct.pack("<I", 8) + text(value)
        else:
            form, kind = ("<If", 6) if isinstance(value, float) else ("<II", 4)
            head += text(key) + struct.pack(form, kind, value)
    data = b""
    for name in NORMS:
        head += text(f"{name}.weight") + struct.pack("<IQIQ", 1, WIDTH, 0, len(data))
        data += np.ones(WIDTH, "<f4").tobytes()
    for name, steps in matrices.items():
        head += text(f"{name}.weight") + struct.pack("<IQQIQ", 2, WIDTH, WIDTH, 8, len(data))
        data += b"".join(struct.pack("<e", STEP) + run.tobytes() for run in steps.reshape(-1, 32))
    return head + bytes(-len(head) % 32) + data


def reference(matrices, tokens):
    def through(name, x):
        return x @ matrices[name].T * STEP

    def normed(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)

    x, size = matrices["token_embd"][tokens] * STEP, WIDTH // HEADS
    q, k, v = (through(f"blk.0.attn_{n}", normed(x)).reshape(TOKENS, HEADS, size) for n in "qkv")
    turns = np.exp(1j * np.arange(TOKENS)[:, None, None] / 1e4 ** (np.arange(0, size, 2) / size))
    q, k = ((each.view(complex) * turns).view(float) for each in (q, k))
    weights = np.tril(np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(size)))
    attended = np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v)
    x = x + through("blk.0.attn_output", attended.reshape(TOKENS, WIDTH))
    gate, up = (through(f"blk.0.ffn_{part}", normed(x)) for part in ("gate", "up"))
    return through("output", normed(x + through("blk.0.ffn_down", gate / (1 + np.exp(-gate)) * up)))


def check(device):
    kind, _, ordinal = device.partition(":")
    # Without one it would run on the CPU, and say nothing.
    assert kind == "cpu" or llama_cpp.llama_supports_gpu_offload(), "it finds no GPU"
    random = np.random.default_rng(0)
    matrices = {name: random.integers(-127, 128, (WIDTH, WIDTH), np.int8) for name in MATRICES}
    tokens = random.integers(WIDTH, size=TOKENS).tolist()
    wanted = reference(matrices, tokens)

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.gguf")).write_bytes(gguf(matrices))
        for flash_attn in (False, True):
            model = llama_cpp.Llama(
                str(path),
                n_gpu_layers=0 if kind == "cpu" else -1,
                split_mode=llama_cpp.LLAMA_SPLIT_MODE_NONE,
                main_gpu=int(ordinal or -1),
                n_ctx=256,
                flash_attn=flash_attn,
                logits_all=True,
                verbose=False,
            )
            model.eval(tokens[:-1])
            model.eval(tokens[-1:])  # a single token has kernels of its own
            limit = 0.03 * np.abs(wanted).max()  # it rounds the activations to 8 bits too
            np.testing.assert_allclose(model.scores[:TOKENS], wanted, rtol=0, atol=limit)
            model.close()
