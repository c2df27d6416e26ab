/* A layer says what it is. It adds its mixer's result to the residual, and then `ffn + experts`.
 * Any of the three may be absent. The sizes and rules here mean something without the weights. */
#pragma once

#include "engine/model/kv.h"
#include "engine/model/weights.h"

enum {
    MAX_HEAD_DIM = 512,    /* kernels size their arrays by it; shape.h has the other limits */
    MAX_DECODE_TOKENS = 8, /* in one decoding step */
    CONVOLUTION_TAPS = 4,
    STATE_COLUMNS = 16,     /* of a recurrent state that lie together: a cache line */
    SLICE_ALIGNMENT = 4096, /* so that a slice can be read from disk straight into its place */
};

/* Absent when `weight` is NULL. The weight multiplies as it stands: any "1 +" is already in it. */
struct norm {
    const float *weight, *bias;
};

struct linear {
    struct matrix matrix;
    const float *bias; /* [outputs], or NULL */
};

/* Turns elements i and i + dims / 2 of each q and k head by position * frequencies[i]. */
struct rotary {
    int dims; /* 0 for none; the rest of the head is left as it is */
    const float *frequencies;
    /* LongRoPE: used instead by a session whose context is over `long_context`. May be NULL. */
    const float *long_frequencies;
    int long_context;
    float magnitude; /* multiplies both cosine and sine */
};

struct attention {
    int heads, kv_heads, head_dim; /* head_dim is a multiple of 16 */
    int window;                    /* a token sees this many, itself included; 0 for all */
    float scale;                   /* multiplies q . k */
    int cache_back; /* if not 0, it has no k or v, and reads the cache of the layer so far back */
    struct linear q, k, output;
    struct linear v;                    /* if it is absent, v is what the k matrix gave */
    struct linear gate;                 /* if present, its sigmoid multiplies what `output` reads */
    struct norm q_norm, k_norm, v_norm; /* [head_dim], on each head, before q and k are turned */
    struct rotary rotary;
    const float *sinks; /* [heads]: a logit that joins the softmax but has no value. Or NULL */
};

static inline int attention_cached_heads(const struct attention *a)
{
    return a->cache_back ? 0 : a->kv_heads;
}

/* Gated DeltaNet and Mamba-2, whose C, B and x are called q, k and v here.
 *
 * `input` gives q [groups][key_dim], k likewise, and v [heads][value_dim], which pass through a
 * causal convolution and SiLU. Each head has a state S [key_dim][value_dim]. With
 * t = softplus(rate + rate_bias), S is multiplied by exp(t * decay), gains the outer product of k
 * and u, and gives S'q.
 *
 *   DeltaNet  q and k have unit length, and q is then divided by sqrt(key_dim).
 *             u = sigmoid(strength) * (v - S'k). Each head is normed, then gated by SiLU.
 *   Mamba-2   u = t * v, and skip * v is added. All is gated by SiLU, then normed by group. */
struct recurrence {
    int heads, groups, key_dim, value_dim; /* value_dim is a multiple of 16 */
    bool interleaved; /* head h uses group h % groups; otherwise, h / (heads / groups) */
    struct linear input, gate, output;
    struct linear rate, strength;          /* [heads][width]; Mamba-2 has no strength */
    const float *convolution;              /* [CONVOLUTION_TAPS][channels], oldest first */
    const float *convolution_bias;         /* [channels], or NULL */
    const float *decay, *rate_bias, *skip; /* [heads]; DeltaNet has no skip */
    struct norm norm;                      /* DeltaNet: [value_dim]. Mamba-2: [heads * value_dim] */
};

static inline int recurrence_channels(const struct recurrence *r)
{
    return 2 * r->groups * r->key_dim + r->heads * r->value_dim;
}

enum mixer_kind { MIXER_NONE, MIXER_ATTENTION, MIXER_DELTA_NET, MIXER_MAMBA };

struct mixer {
    enum mixer_kind kind;
    struct norm norm;             /* on the residual, to make the input */
    struct norm post_norm;        /* on the result, before the residual takes it */
    struct attention attention;   /* all zero unless it is that kind */
    struct recurrence recurrence; /* likewise */
};

enum activation {
    ACTIVATION_SILU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_GELU_ERF,
    /* Gated only: g sigmoid(1.702 g) (u + 1), with g at most the threshold and u within it. */
    ACTIVATION_CLAMPED_SWIGLU,
    ACTIVATION_RELU,         /* z if z > 0 and z >= activation_threshold, else 0 */
    ACTIVATION_RELU_SQUARED, /* max(z, 0) squared */
    ACTIVATION_DOUBLE_RELU,  /* gated only: ReLU on gate and on up */
};

/* Whether a neuron that does not fire is exactly zero. */
static inline bool activation_is_sparse(enum activation activation)
{
    return activation >= ACTIVATION_RELU;
}

/* Neurons, in one of two forms.
 *
 * Matrices keep the source's values and order, cut into slices of `slice_neurons`; the last may be
 * shorter. A slice is one aligned blob: its gate rows, its up rows, then its columns of down as a
 * matrix [width][its neurons]. The three here are the first slice's: ffn_slice() gives the others.
 * ReLU experts may have down transposed instead, [its neurons][width], so that each is a run of
 * neurons that can be skipped, and still moves as one blob.
 *
 * Records let one neuron be skipped. Row n of each matrix is neuron n, hottest first, so down is
 * transposed. A neuron's up and down rows lie together; its gate row lies before them if the
 * activation is sparse, and otherwise with the other gate rows. */
struct ffn {
    int neurons;       /* a multiple of 32; 0 if there is no such FFN */
    int slice_neurons; /* a multiple of 32, at most `neurons`; 0 for records */
    enum activation activation;
    float activation_threshold;
    bool gated;           /* a neuron is activation(gate) * up; otherwise activation(up) */
    bool down_transposed; /* in its slices */

    struct norm norm;      /* on the residual, to make the input; always present */
    struct norm post_norm; /* on its result alone, before it meets the layer's other FFN */
    /* The biases of gate and up are [neurons]. Down's is [width], or [experts][width]. */
    struct linear gate, up, down;
    struct linear output_gate; /* [1][width]: if present, its sigmoid multiplies the result */

    /* Records only. */
    const int32_t *source_index; /* [neurons]: each neuron's number in the source */
    const float *down_norm;      /* [neurons]: the length of each down row */
};

struct slice {
    int first, neurons;
    struct linear gate, up; /* with their biases, if any */
    struct matrix down;
};

static inline bool ffn_has_records(const struct ffn *f)
{
    return f->neurons && !f->slice_neurons;
}

/* Whether a neuron's gate row lies with its up and down rows: it does where the gate can be
 * skipped too. */
static inline bool ffn_has_gate_in_record(const struct ffn *f)
{
    return ffn_has_records(f) && f->gated && activation_is_sparse(f->activation);
}

/* An FFN is cut between devices, and the disk, only at a multiple of this or at its end. */
static inline int ffn_cut_neurons(const struct ffn *f)
{
    return f->slice_neurons ? f->slice_neurons : GROUP_WEIGHTS;
}

static inline int ffn_source_neuron(const struct ffn *f, int neuron)
{
    return f->source_index ? f->source_index[neuron] : neuron;
}

/* These three need only the types and sizes of the first slice's matrices. */
int ffn_slice_count(const struct ffn *f);
/* The room that the first `neurons` take, at a cut: whole aligned slices, or records. A gate that
 * lies apart from its records is not counted. */
size_t ffn_stored_bytes(const struct ffn *f, int neurons);
/* A slice as it would be if its blob lay at `blob`. */
struct slice ffn_slice_at(const struct ffn *f, int index, const uint8_t *blob);
/* Where a slice's blob, or with 0 the first record, lies in the model. */
const uint8_t *ffn_blob(const struct ffn *f, int index);

static inline struct slice ffn_slice(const struct ffn *f, int index)
{
    return ffn_slice_at(f, index, ffn_blob(f, index));
}

enum routing {
    ROUTING_SOFTMAX, /* an expert's weight is its share of the softmax over all of them */
    ROUTING_SIGMOID, /* or the sigmoid of its score */
};

/* The `used` experts with the greatest weight + choice_bias are taken. */
struct experts {
    int count, used; /* 0 if there are none */
    enum routing routing;
    bool renormalized;        /* the weights that were taken are scaled to sum to 1 */
    float scale;              /* and then multiplied by this */
    const float *scales;      /* and by each expert's own: [count], or NULL */
    const float *choice_bias; /* [count], or NULL */
    struct norm router_norm;  /* on the residual; if absent, the router reads the experts' input */
    struct linear router;     /* [count][width], f16 */
    struct ffn ffn;           /* matrices, of which slice e is expert e */
};

/* After its FFN, a layer with an input of its own (see struct per_layer_inputs) adds
 * post_norm(output . (activation(gate . residual) * input)), with the FFN's activation. */
struct per_layer {
    struct linear gate, output;
    struct norm post_norm;
};

struct layer {
    struct mixer mixer;
    struct ffn ffn; /* a dense FFN, or the shared expert; beside experts it is always matrices */
    struct experts experts;
    struct per_layer per_layer;
    struct norm ffn_post_norm; /* on `ffn + experts` */
    bool parallel;             /* the FFN reads the layer's input, not the mixer's result */
    float branch_scale;        /* multiplies the mixer's result and the FFNs', after any norm */
    float output_scale;        /* multiplies the residual at the layer's end */
};

/* The one part of a layer that devices and the disk may share: its experts if it has any, and
 * otherwise its FFN. All the rest, a shared expert too, stays on the layer's home device. */
static inline const struct ffn *layer_divisible(const struct layer *l)
{
    return l->experts.count ? &l->experts.ffn : &l->ffn;
}

/* What marks, tallies and the heat map count in a layer: its experts, or else its neurons. */
static inline int layer_units(const struct layer *l)
{
    return l->experts.count ? l->experts.count : l->ffn.neurons;
}

/* The neurons of layer_divisible() that are on offer to one token: of a mixture, those of its
 * routed experts, in the order of its routes. */
static inline int layer_offered_neurons(const struct layer *l)
{
    return l->experts.count ? l->experts.used * l->experts.ffn.slice_neurons : l->ffn.neurons;
}

static inline bool layer_has_relu_experts(const struct layer *l)
{
    return l->experts.count && activation_is_sparse(l->experts.ffn.activation);
}

static inline bool layer_skips_in_experts(const struct layer *l)
{
    return l->experts.ffn.down_transposed;
}

/* What a token reads, if it reads these shares of the gate, up and down weights on offer. */
double layer_read_bytes(const struct layer *l, double gate, double up, double down);

/* A token's marks in a layer: its units', and then those of neurons that experts may skip. */
static inline int layer_marks(const struct layer *l)
{
    return layer_units(l) + (layer_skips_in_experts(l) ? layer_offered_neurons(l) : 0);
}

/* A sequence's state in one layer. Attention's is its KV cache: [kv_head][kv_tiles()], in which
 * position p lies in tile p / KV_TILE % kv_tiles(). So a windowed layer keeps only a ring. */
struct state_size {
    enum kv_type kv;
    int context, batch; /* positions in all, and the most that one step adds */
};

int kv_tiles(const struct attention *a, struct state_size size);

/* A recurrence has two copies of its state, in floats. Each is the heads' S, as blocks of
 * [key_dim][STATE_COLUMNS], then the convolution's last inputs [CONVOLUTION_TAPS - 1][channels].
 * A step reads one and writes the other, so one that is given up changes nothing. After them comes
 * a log of a decoding step's tokens, [MAX_DECODE_TOKENS] of {input, rate, strength}, from which a
 * part of that step can be redone. */
size_t recurrence_copy_floats(const struct recurrence *r);

static inline size_t recurrence_log_floats(const struct recurrence *r)
{
    return (size_t)recurrence_channels(r) + 2 * (size_t)r->heads;
}

/* A multiple of 256. */
size_t layer_state_bytes(const struct layer *l, struct state_size size);
/* How much of it a token at this position reads. */
size_t layer_state_read_bytes(const struct layer *l, enum kv_type kv, int position);
