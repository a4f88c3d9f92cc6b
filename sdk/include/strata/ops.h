/* The ops of a program, with their shapes and formulas. All are since 1.0 unless stated; a kind never
 * changes meaning.
 *
 * T is the number of rows and p a row's position. Operands are F32 unless stated. A "weight" has any weight
 * format, and W x is the vector of its rows' dot products with x. * is the elementwise product.
 *
 *   sigmoid(x) = 1 / (1 + e^-x)      silu(x) = x sigmoid(x)       softplus(x) = ln(1 + e^x), or x above 20
 *   rms(x) = x / sqrt(mean(x^2) + epsilon)                        l2(x) = x / sqrt(sum(x^2) + epsilon)
 *
 * A "ring" is F32 [ring_rows, width] in a sequence's state, whose row p % ring_rows holds the op's input at
 * position p. The op reads earlier positions from it and then stores its own rows (the last ring_rows of
 * them). So a ring with n rows more than the op looks back survives rejecting up to n rows. */
#ifndef STRATA_OPS_H
#define STRATA_OPS_H

#include <stdint.h>

#include "program.h"

enum {
  STRATA_OP_GATHER = 1,
  STRATA_OP_MATMUL = 2,
  STRATA_OP_RMS_NORM = 3,
  STRATA_OP_ADD = 4,
  STRATA_OP_GLU = 5,
  STRATA_OP_HC_READ = 6,
  STRATA_OP_HC_WRITE = 7,
  STRATA_OP_NGRAM_GATE = 8,
  STRATA_OP_CAUSAL_CONV = 9,
  STRATA_OP_DELTA_SCAN = 10,
  STRATA_OP_STATE_COMMIT = 11,
  STRATA_OP_ROPE = 12,
  STRATA_OP_KV_STORE = 13,
  STRATA_OP_INDEX_STORE = 14,
  STRATA_OP_INDEX_SELECT = 15,
  STRATA_OP_ATTENTION = 16,
  STRATA_OP_ROUTE = 17,
  STRATA_OP_POST = 18,
  STRATA_OP_EXPERTS = 19,
  STRATA_OP_JOIN = 20,
  STRATA_OP_INTERLEAVE = 21,
  STRATA_OP_ARGMAX = 22,
  STRATA_OP_TOP_K = 23,
  STRATA_OP_LAYER_NORM = 24,
  STRATA_OP_GELU = 25,
  STRATA_OP_PATCH_ATTENTION = 26
};

/* ---- Rows without a sequence: T is whatever the operands have ---- */

/* out[t] = scale * table[indices[t]], repeated to fill the row. */
typedef struct strata_op_gather {
  strata_op op;
  strata_value_id table;   /* weight [N, W] */
  strata_value_id indices; /* I32 [T, 1], each below N; optional: 0, 1, 2, ... */
  strata_value_id out;     /* [T, a multiple of W] */
  float scale;
} strata_op_gather;

/* out[t] = weight x[t]. When x has G K columns, each of its G runs is multiplied on its own. */
typedef struct strata_op_matmul {
  strata_op op;
  strata_value_id x;      /* [T, G K] */
  strata_value_id weight; /* weight [N, K] */
  strata_value_id out;    /* [T, G N]. Unless it is a temporary, a quantised product should keep 16 bits of x */
} strata_op_matmul;

/* out = rms(each run of group_width values of x) * weight. */
typedef struct strata_op_rms_norm {
  strata_op op;
  strata_value_id x;      /* [T, W] */
  strata_value_id weight; /* [1, W] */
  strata_value_id out;    /* [T, W] */
  uint32_t group_width;   /* divides W */
  float epsilon;
} strata_op_rms_norm;

/* out = a + scale * b. */
typedef struct strata_op_add {
  strata_op op;
  strata_value_id a;   /* [T, W] */
  strata_value_id b;   /* [T, W], or [1, W] for all rows */
  strata_value_id out; /* [T, W] */
  float scale;
} strata_op_add;

/* out = silu(gate) * up. */
typedef struct strata_op_glu {
  strata_op op;
  strata_value_id gate; /* [T, W] */
  strata_value_id up;   /* [T, W] */
  strata_value_id out;  /* [T, W] */
} strata_op_glu;

/* out[t] = shared[t], streams[t]_0, shared[t], streams[t]_1, ...: the input of a draft head's projection. */
typedef struct strata_op_interleave {
  strata_op op;
  strata_value_id shared;  /* [T, E] */
  strata_value_id streams; /* [T, C E] */
  strata_value_id out;     /* [T, 2 C E] */
} strata_op_interleave;

/* The index of each row's largest value (the lowest on a tie; 0 if none is a number) and its softmax. */
typedef struct strata_op_argmax {
  strata_op op;
  strata_value_id x;           /* [T, V] */
  strata_value_id index;       /* out, I32 [T, 1] */
  strata_value_id probability; /* out, [T, 1]; NaN if the row holds one */
} strata_op_argmax;

/* What sampling needs of each row: its K largest values, best first and the lower index on a tie, and two sums. A
 * NaN ranks below every number, and makes the sums NaN. Since 1.1. */
typedef struct strata_op_top_k {
  strata_op op;
  strata_value_id x;       /* [T, V] */
  strata_value_id scales;  /* [T, 1], above 0 */
  strata_value_id indices; /* out, I32 [T, K], with K at most V */
  strata_value_id values;  /* out, [T, K] */
  strata_value_id sums;    /* out, [T, 2]: over the row, of e^(x - largest) and of e^(scale (x - largest)) */
} strata_op_top_k;

/* Reads a block's input from C residual streams (hyper-connections).
 *   n = rms(each stream) * norm                 g = sigmoid(up silu(down n / C))
 *   out = the mean over c of g_c * n_c          gates = 2 sigmoid(inject n / C) */
typedef struct strata_op_hc_read {
  strata_op op;
  strata_value_id streams; /* [T, C E] */
  strata_value_id norm;    /* [1, C E] */
  strata_value_id down;    /* weight [R, C E] */
  strata_value_id up;      /* weight [C E, R] */
  strata_value_id inject;  /* weight [C, C E]; optional, together with gates */
  strata_value_id out;     /* [T, E] */
  strata_value_id gates;   /* out, [T, C] */
  float epsilon;
} strata_op_hc_read;

/* out_c = streams_c + gates[c] * y. */
typedef struct strata_op_hc_write {
  strata_op op;
  strata_value_id streams; /* [T, C E] */
  strata_value_id y;       /* [T, E] */
  strata_value_id gates;   /* [T, C] */
  strata_value_id out;     /* [T, C E] */
} strata_op_hc_write;

/* Gates an n-gram embedding into each stream.
 *   s = (rms(key_c) * key_norm_c) . (rms(streams_c) * query_norm_c) / sqrt(E)
 *   out_c = sigmoid(sign(s) sqrt(max(|s|, 1e-6))) * value */
typedef struct strata_op_ngram_gate {
  strata_op op;
  strata_value_id streams;    /* [T, C E] */
  strata_value_id key;        /* [T, C E] */
  strata_value_id value;      /* [T, E] */
  strata_value_id query_norm; /* [1, C E] */
  strata_value_id key_norm;   /* [1, C E] */
  strata_value_id out;        /* [T, C E] */
  float epsilon;
} strata_op_ngram_gate;

/* ---- A vision tower, whose rows are the patches of one image. Since 1.1. ---- */

/* For each run u of W values of x: rms(u - mean(u)) * weight + bias. */
typedef struct strata_op_layer_norm {
  strata_op op;
  strata_value_id x;      /* [T, G W] */
  strata_value_id weight; /* [1, W] */
  strata_value_id bias;   /* [1, W] */
  strata_value_id out;    /* [T, G W] */
  float epsilon;
} strata_op_layer_norm;

enum {
  STRATA_GELU_TANH = 0, /* x / 2 (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) */
  STRATA_GELU_ERF = 1   /* x / 2 (1 + erf(x / sqrt(2))) */
};

typedef struct strata_op_gelu {
  strata_op op;
  strata_value_id x;   /* [T, W] */
  strata_value_id out; /* [T, W] */
  uint32_t form;       /* STRATA_GELU_* */
} strata_op_gelu;

/* out[t]_h = the sum over all rows s of softmax(scale rotate(q[t]_h) . rotate(k[s]_h)) v[s]_h. A row rotates its pair
 * (i, i + A / 2) by the angle whose cosine is turns[i] and whose sine is turns[i + A / 2]. */
typedef struct strata_op_patch_attention {
  strata_op op;
  strata_value_id qkv;   /* [T, 3 H A]: all q heads, all k heads, all v heads */
  strata_value_id turns; /* [T, A], with A even */
  strata_value_id out;   /* [T, H A] */
  float scale;
} strata_op_patch_attention;

/* ---- Recurrent state ---- */

/* out_p[i] = silu(the sum over j < K of taps[i][j] x_(p - (K - 1 - j) dilation)[i]); x is 0 before position 0. */
typedef struct strata_op_causal_conv {
  strata_op op;
  strata_value_id x;    /* [T, W] */
  strata_value_id taps; /* [W, K] */
  strata_value_id out;  /* [T, W] */
  uint32_t dilation;
  uint32_t ring_rows; /* at least (K - 1) dilation, and at least 1 */
  uint64_t ring_offset_bytes;
} strata_op_causal_conv;

/* The state of a gated delta net: S, stored transposed as F32 [Hv, D (value), D (key)], zero before position 0. Value
 * head h uses key head h % Hk. Fixed layout. */
typedef struct strata_delta_state {
  uint64_t offset_bytes;
  uint32_t key_heads;   /* Hk */
  uint32_t value_heads; /* Hv, a multiple of Hk */
  uint32_t head_width;  /* D */
  uint32_t reserved;
} strata_delta_state;

enum { STRATA_GATE_SIGMOID = 0, STRATA_GATE_SILU = 1 };

/* For each row in order, and each value head:
 *   q = l2(q) / sqrt(D)     k = l2(k)      decay = e^(decay_rate softplus(alpha + alpha_bias))
 *   S = decay S             delta = sigmoid(beta) (v - S^T k)             S += k delta^T
 *   out = rms(S^T q) * norm * gate_function(gate)
 * With a journal, the stored S stays as it was, and `state_commit` later applies the rows that are kept. */
typedef struct strata_op_delta_scan {
  strata_op op;
  strata_value_id qkv;        /* [T, (2 Hk + Hv) D]: all q heads, all k heads, all v heads */
  strata_value_id gate;       /* [T, Hv D] */
  strata_value_id alpha;      /* [T, Hv] */
  strata_value_id beta;       /* [T, Hv] */
  strata_value_id decay_rate; /* [1, Hv] */
  strata_value_id alpha_bias; /* [1, Hv] */
  strata_value_id norm;       /* [1, D] */
  strata_value_id out;        /* [T, Hv D] */
  /* Optional out, not a temporary, [T, (Hk + Hv) D + Hv]: the normalised k heads, the deltas, the decays. */
  strata_value_id journal;
  uint32_t gate_function; /* STRATA_GATE_* */
  strata_delta_state state;
  float epsilon;
} strata_op_delta_scan;

/* S = decay S + k delta^T for each sequence's rows of the journal. In a program of these ops, row_count is
 * the number of rows to keep, which may be 0 and need not reach the next sequence's first_row. */
typedef struct strata_op_state_commit {
  strata_op op;
  strata_delta_state state;
  strata_value_id journal; /* as `delta_scan` wrote it */
} strata_op_state_commit;

/* ---- Attention ---- */

/* Rotates pair i of a head by the angle p frequencies[i] and multiplies it by magnitude. Values past the
 * pairs stay. Fixed layout. */
typedef struct strata_rotation {
  const double* frequencies; /* device memory, [pair_count], radians per position */
  uint32_t pair_count;
  uint32_t adjacent_pairs; /* 1: pair i is (2 i, 2 i + 1). 0: it is (i, i + pair_count) */
  float magnitude;
  uint32_t reserved;
} strata_rotation;

/* M-RoPE, with STRATA_EXTENSION_AXES: in place of p, pair i takes the row if i % 3 is 1 and i / 3 is below row_pairs,
 * the column if i % 3 is 2 and i / 3 is below column_pairs, and otherwise the time. Fixed layout. Since 1.1. */
typedef struct strata_axes {
  strata_value_id positions; /* I32 [T, 3]: time, row, column; optional */
  uint32_t row_pairs;
  uint32_t column_pairs;
} strata_axes;

/* Head h of out = rotate(rms(u) * norm), where u is the first A values of the h-th run of x. Without norm,
 * rotate(u). */
typedef struct strata_op_rope {
  strata_op op;
  strata_value_id x;    /* [T, H A], or [T, H 2 A] when each head is followed by its gate */
  strata_value_id norm; /* [1, A]; optional */
  strata_value_id out;  /* [T, H A] */
  uint32_t head_width;  /* A */
  strata_rotation rotation;
  float epsilon;
  uint32_t reserved; /* was padding, so it may hold anything */
  strata_axes axes;  /* Since 1.1 */
} strata_op_rope;

/* One layer's keys, values or block keys within every page: [heads, cells, head_width] elements of `type`,
 * followed for INT8 and INT4 by the F16 scales, [heads, cells, ceil(head_width / 32)]. Fixed layout. */
typedef struct strata_cache_plane {
  uint64_t offset_bytes; /* in the page; a multiple of 16 */
  strata_cache_type type;
  uint32_t heads;
  uint32_t head_width;
  uint32_t reserved;
} strata_cache_plane;

/* Stores each row in cell p. Both planes have page_cells cells per page. */
typedef struct strata_op_kv_store {
  strata_op op;
  strata_value_id key;   /* [T, Hkv A] */
  strata_value_id value; /* [T, Hkv A] */
  strata_cache_plane keys;
  strata_cache_plane values;
} strata_op_kv_store;

/* Block b is the r positions from r b on. A row that ends a block stores that block's key,
 * rotate(rms(the mean of the block's raw keys) * norm), rotated to position r b. */
typedef struct strata_op_index_store {
  strata_op op;
  strata_value_id raw_key; /* [T, Di] */
  strata_value_id norm;    /* [1, Di] */
  uint32_t block_cells;    /* r; divides page_cells */
  uint32_t ring_rows;      /* of raw keys; at least r - 1 */
  uint64_t ring_offset_bytes;
  strata_cache_plane block_keys; /* F32 or F16, one head, page_cells / r cells per page */
  strata_rotation rotation;
  float epsilon;
  uint32_t reserved; /* was padding, so it may hold anything */
  strata_axes axes;  /* in the row that ends a block, what stands for r b. Since 1.1 */
} strata_op_index_store;

/* Of the n = (p + 1) / r complete blocks, picks the min(n, B) with the highest sum over heads of
 * max(0, query_h . block key), the lower index on a tie. They are listed in ascending order, then -1. */
typedef struct strata_op_index_select {
  strata_op op;
  strata_value_id query;  /* [T, Hi Di] */
  strata_value_id blocks; /* out, I32 [T, B] */
  strata_cache_plane block_keys;
  uint32_t block_cells; /* r */
} strata_op_index_select;

/* out_h = (the sum over cells s of softmax(scale query_h . key_s) value_s) * sigmoid(gate_h), with the K/V
 * head h / (H / Hkv). The cells are 0 to p; with `blocks`, those of the listed blocks and the tail from
 * r ((p + 1) / r) to p. */
typedef struct strata_op_attention {
  strata_op op;
  strata_value_id query;  /* [T, H A] */
  strata_value_id gate;   /* [T, H 2 A], of which each head's second half counts; optional */
  strata_value_id blocks; /* I32 [T, B], as `index_select` writes it; optional */
  strata_value_id out;    /* [T, H A] */
  strata_cache_plane keys;
  strata_cache_plane values;
  uint32_t block_cells; /* r */
  float scale;
} strata_op_attention;

/* ---- Experts ----
 *
 * A layer is route, post, any other ops, experts, join. Between `post` and `experts` the host decides where
 * each chosen expert is computed, and before `join` it computes its own share. It gets its turn either at
 * cuts or through the mailbox. A layer whose experts never move needs neither, and no `post`. */

/* The k largest logits of each row, best first and the lower index on a tie, and the softmax over them. The
 * choices are k different indices below X even when logits are not numbers. */
typedef struct strata_op_route {
  strata_op op;
  strata_value_id logits;  /* [T, X] */
  strata_value_id choices; /* out, I32 [T, k] */
  strata_value_id weights; /* out, [T, k] */
} strata_op_route;

/* Copies the choices and the rows to coherent memory. Mailbox: then stores the ticket in `posted`. */
typedef struct strata_op_post {
  strata_op op;
  strata_value_id choices;      /* I32 [T, k] */
  strata_value_id x;            /* [T, E]; optional, together with host_x */
  strata_value_id host_choices; /* out, I32 [T, k] */
  strata_value_id host_x;       /* out, [T, E] */
  strata_value_id logits;       /* [T, X], the router's; optional, together with host_logits. Since 1.1 */
  strata_value_id host_logits;  /* out, [T, X]: a hint for the host's cache, which may do without. Since 1.1 */
} strata_op_post;

/* The wave of an expert that the host computes. */
#define STRATA_WAVE_HOST 0xFFFFFFFFu

/* Where an expert's matrices are, at 16-byte aligned addresses that the device can use. Fixed layout. */
typedef struct strata_expert_place {
  void* gate; /* weight [F, E] */
  void* up;   /* weight [F, E] */
  void* down; /* weight [E, F] */
  /* NULL, or pinned memory from which `experts` first fetches the matrices to the addresses above, where they
   * stay. Each lies as far behind `source` as its place lies behind `gate`. Since 1.1 it may be device memory. */
  const void* source;
  uint32_t wave; /* the launch that computes it, or STRATA_WAVE_HOST */
  uint32_t reserved[3];
} strata_expert_place;

/* For each row t and choice j whose expert's wave is that of the launch:
 *   results[t k + j] = down (silu(gate x[t]) * (up x[t]))
 * Other rows of `results` keep their contents, so a segment of this op alone may be launched once for each
 * wave, from wave 0 up, with the same places. Only the places of chosen experts count.
 * Mailbox: after a `post`, first waits for the ticket in `placed`. */
typedef struct strata_op_experts {
  strata_op op;
  strata_value_id x;                 /* [T, E] */
  strata_value_id choices;           /* I32 [T, k] */
  strata_value_id results;           /* out, [T k, E] */
  uint32_t expert_count;             /* X */
  const strata_expert_place* places; /* device or coherent memory, [X] */
  uint32_t expert_width;             /* F */
  strata_type gate_up_type;
  strata_type down_type;
  uint32_t reserved; /* was padding, so it may hold anything */
  /* With STRATA_EXTENSION_UP_TYPE: if has_up_type is 1, gate_up_type is that of gate alone. Since 1.1. */
  uint32_t has_up_type;
  strata_type up_type;
} strata_op_experts;

/* out[t] = the sum in order of j of weights[t][j] results[t k + j], + sigmoid(shared_gate[t]) shared[t].
 * For an expert that the `experts` op which wrote `results` found placed on the host, the row of
 * host_results counts instead. Mailbox: if there is such an expert, first waits for the ticket in `finished`. */
typedef struct strata_op_join {
  strata_op op;
  strata_value_id results;      /* [T k, E] */
  strata_value_id host_results; /* [T k, E], in coherent memory; optional if no expert is ever on the host */
  strata_value_id weights;      /* [T, k] */
  strata_value_id shared;       /* [T, E]; optional */
  strata_value_id shared_gate;  /* [T, 1]; optional: without it, shared is added as it is */
  strata_value_id out;          /* [T, E] */
} strata_op_join;

#endif
