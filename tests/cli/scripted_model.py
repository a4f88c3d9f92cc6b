"""Writes a tiny, real model whose weights make it say what a script says.

It is one llama layer. Each attention head copies the code of the token at one fixed distance back, and each unit of the
feed-forward part fires on one run of tokens and writes the code of the token that follows it. Where no unit fires, the
model ends its reply.
"""

import gguf
import numpy as np
from harness import MODEL, VOCABULARY, tokenize

END = "<|im_end|>"
HEADS, HEAD_WIDTH, BITS, ROPE_BASE = 36, 16, 9, 1e5
WIDTH, WINDOW = HEADS * HEAD_WIDTH, HEADS + 1
# The last element of the residual is a constant so large that normalising changes nothing.
CONSTANT = 1e4
NEXT = slice(WINDOW * BITS, (WINDOW + 1) * BITS)
CODES = (np.arange(VOCABULARY)[:, None] >> np.arange(BITS) & 1) * 2.0 - 1


def code_at(distance):
    return slice(distance * BITS, (distance + 1) * BITS)


def transitions(script):
    """The next token, by the tokens before it, latest first."""
    following = {}
    for cue, reply in script.items():
        tokens = tokenize(cue, "--control")
        for token in tokenize(reply + END, "--control"):
            context = tuple(tokens[::-1][:WINDOW])
            assert following.setdefault(context, token) == token, f"two places in the script look alike: {reply!r}"
            tokens.append(token)
    return following


def attention():
    angles = ROPE_BASE ** (-np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    query, output = np.zeros((WIDTH, WIDTH)), np.zeros((WIDTH, WIDTH))
    key, value = np.zeros((HEAD_WIDTH, WIDTH)), np.zeros((HEAD_WIDTH, WIDTH))
    key[::2, -1] = 1 / CONSTANT
    value[:BITS, code_at(0)] = np.eye(BITS)
    for head in range(HEADS):
        distance, first = head + 1, head * HEAD_WIDTH
        query[first : first + HEAD_WIDTH, -1] = np.exp(-1j * angles * distance).view(float) * 200 / CONSTANT
        output[code_at(distance), first : first + BITS] = np.eye(BITS)
    return {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": output}


def feed_forward(following):
    sharpness, units = 20, -(-len(following) // 32) * 32
    gate, up, down = np.zeros((units, WIDTH)), np.zeros((units, WIDTH)), np.zeros((WIDTH, units))
    for unit, (context, token) in enumerate(following.items()):
        gate[unit, : len(context) * BITS] = CODES[list(context)].ravel() * sharpness
        gate[unit, -1] = (1 - len(context) * BITS) * sharpness / CONSTANT
        up[unit, -1] = 1 / sharpness / CONSTANT
        shorter_matches = sum(context[:length] in following for length in range(len(context)))
        down[NEXT, unit] = CODES[token] * 3**shorter_matches
    return {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}


def write_scripted_model(path, script, template):
    """`script` gives the reply to a prompt that ends with each cue. The longest cue wins."""
    embedding, output = np.zeros((VOCABULARY, WIDTH)), np.zeros((VOCABULARY, WIDTH))
    embedding[:, code_at(0)], embedding[:, -1] = CODES, CONSTANT
    embedding[:, NEXT] = CODES[tokenize(END, "--control")[0]] / 4
    output[:, NEXT] = CODES * 80
    norm = np.full(WIDTH, CONSTANT / WIDTH**0.5)
    layer = {"attn_norm": norm, "ffn_norm": norm, **attention(), **feed_forward(transitions(script))}

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(len(layer["ffn_up"]))
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_rope_dimension_count(HEAD_WIDTH)
    writer.add_chat_template(template)
    for name, field in gguf.GGUFReader(MODEL).fields.items():
        if name.startswith("tokenizer.ggml."):
            writer.add_key_value(name, field.contents(), *field.types)
    tensors = {"token_embd": embedding, "output_norm": norm, "output": output}
    for name, tensor in (tensors | {f"blk.0.{name}": tensor for name, tensor in layer.items()}).items():
        writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
