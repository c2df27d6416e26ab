/* An NVIDIA card: finding it, checking it, measuring it, and opening a device on it.
 *
 * Any thread may use a card and its devices, but only one at a time. */
#pragma once

#include "engine/base/pool.h"
#include "engine/base/progress.h"
#include "engine/device/device.h"

enum gpu_fault {
    GPU_FINE,
    GPU_ABSENT,        /* no driver, or no card */
    GPU_NOT_BUILT,     /* there is a card, but this program was built without nvcc */
    GPU_OLD_DRIVER,    /* older than the toolkit that compiled the kernels */
    GPU_UNSUPPORTED,   /* no kernels for this card */
    GPU_MISMATCH,      /* the self-check's results differ from the CPU's */
    GPU_OUT_OF_MEMORY, /* the card still works: a smaller plan may fit */
    GPU_FAILED,        /* anything else: do not use the card again in this process */
};

/* A few words for a panel: "no GPU", "GPU found, built without CUDA". */
const char *gpu_fault_note(enum gpu_fault fault);

struct gpu;

/* Opens the driver and card number `index`, and loads the kernels. NULL on failure, with `fault`
 * set and the cause and remedy in `err`. It takes microseconds where there is no driver.
 * `progress`, which may be NULL, hears if the driver has to compile them, but cannot stop that. */
struct gpu *gpu_open(int index, const struct progress *progress, enum gpu_fault *fault,
                     struct error *err);
/* Its devices must be closed first. */
void gpu_close(struct gpu *g);
/* Roughly what that card could hold of a model, or 0 if this build cannot use it. Loads nothing. */
uint64_t gpu_capacity_bytes(int index);

struct gpu_facts {
    char name[96];
    char identity[64]; /* fit for a file's name; differs with the card, driver and kernels */
    int capability;    /* 86 for sm_86 */
    int driver;        /* the newest CUDA that it runs: 12020 for 12.2 */
    int processors;
    uint64_t total_bytes;
    bool drives_display;
    bool uses_tensor_cores; /* it has them, and they have not failed the self-check */
};

const struct gpu_facts *gpu_facts(const struct gpu *g);
/* Why the last call on the card, or on a device of it, failed. */
enum gpu_fault gpu_last_fault(const struct gpu *g);

/* What is free now, less a margin for the driver and the desktop: the default budget. */
bool gpu_available_bytes(struct gpu *g, uint64_t *bytes, struct error *err);

/* The same for one who comes second, and so leaves the whole margin however little is free. */
bool gpu_spare_bytes(struct gpu *g, uint64_t *bytes, struct error *err);

/* Compares the kernels with the CPU's on small models, within `budget_bytes` of VRAM. If only the
 * tensor cores differ, they are left unused. A pass is remembered in `cache_folder`, unless that is
 * NULL. */
bool gpu_self_check(struct gpu *g, struct pool *pool, uint64_t budget_bytes,
                    const char *cache_folder, struct error *err);

struct gpu_rates {
    double read_bytes_per_s;   /* a plain read of VRAM */
    double decode_bytes_per_s; /* 4-bit weights through the decoding kernel */
    double upload_bytes_per_s; /* from pinned memory */
    double launch_seconds;     /* what a layer takes beyond reading its weights */
    double handoff_seconds;    /* a layer's input to the CPU, and a partial result back */
};

/* Takes under a second, and for that time at most `budget_bytes` of VRAM. Caches nothing. */
bool gpu_measure(struct gpu *g, uint64_t budget_bytes, struct gpu_rates *rates, struct error *err);
/* How much VRAM it reads. If the budget cuts that short, the rates may be those of the card's
 * cache, or of starting a kernel. */
uint64_t gpu_measured_bytes(const struct gpu *g, uint64_t budget_bytes);

/* What a device is opened for. It borrows all that this points to, but not the struct. */
struct gpu_job {
    const struct model *model;
    /* [layers], or NULL. Their predictors and gate weights are kept in VRAM, and must not change.
     * A step may bring other thresholds for free; other weights are uploaded at every use. */
    const struct selector *selectors;
    int context, batch; /* as in the session's options; `batch` is not 0 */
    enum kv_type kv;
    const struct placement *placement;
    /* For session_run_layer: VRAM holds only the layer in use, as the placement describes it, and
     * all layers share one state. Neurons that are not placed are streamed, as in any batch. */
    bool one_layer_at_a_time;
    uint64_t budget_bytes;
    struct pool *pool; /* for copying weights to pinned memory; may be NULL */
};

/* The exact bytes of VRAM that each part takes. These need no card, and read the types and sizes
 * of matrices but no weights. Only gpu_job_bytes() looks at the placement. */
/* What a layer's home holds: its mixer, norms, biases, router and shared expert. */
uint64_t gpu_attention_bytes(const struct gpu_job *job, int layer);
uint64_t gpu_predictor_bytes(const struct gpu_job *job, int layer); /* goes with the home */
uint64_t gpu_state_bytes(const struct gpu_job *job, int layer);     /* likewise */
/* Of layer_divisible(): the same for each ffn_cut_neurons(), even for a shorter last slice. */
uint64_t gpu_neuron_bytes(const struct gpu_job *job, int layer, int neurons);
uint64_t gpu_head_bytes(const struct gpu_job *job);
uint64_t gpu_scratch_bytes(const struct gpu_job *job); /* taken by any device */
uint64_t gpu_job_bytes(const struct gpu_job *job);     /* all that gpu_device_open() allocates */
/* The RAM that any device pins. */
uint64_t gpu_pinned_bytes(const struct gpu_job *job);

/* Allocates, uploads the weights, and returns a device for a session; close it through its `ops`.
 * It holds one sequence's state, so it serves one session at a time.
 * NULL on failure: gpu_last_fault() is GPU_OUT_OF_MEMORY if the card or the budget was too small.
 * `progress` may be NULL; it hears of bytes uploaded, and may cancel. */
struct device *gpu_device_open(struct gpu *g, const struct gpu_job *job,
                               const struct progress *progress, struct error *err);
