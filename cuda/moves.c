/* Experts that move into VRAM while steps go on. Kernels learn the slots from their arguments, so
 * there is no table on the card to go stale: a slot that is being filled is simply nobody's. */
#include "cuda/state.h"

/* Turns a slot into what stands for it while an expert is on its way there, and back again. */
static int16_t arriving(int slot)
{
    return (int16_t)(NO_SLOT - 1 - slot);
}

bool gpu_holds_expert(struct device *base, int layer, int expert)
{
    return as_gpu(base)->layers[layer].slots[expert] >= 0;
}

void gpu_move_expert(struct device *base, int layer, int evicted, int expert)
{
    struct gpu_device *d = as_gpu(base);
    struct gpu_layer *l = &d->layers[layer];
    const struct ffn *f = &gpu_source(d, layer)->experts.ffn;
    int slot = l->slots[evicted];
    card_enter(d->gpu);
    if (slot < 0 || l->slots[expert] != NO_SLOT)
        card_fail(d->gpu, GPU_FAILED, "expert %d cannot take the place of %d", expert, evicted);
    if (d->gpu->failed)
        return;
    l->slots[evicted] = NO_SLOT;
    l->slots[expert] = arriving(slot);
    uploader_follow_work(&d->uploader);
    struct vram_weights room = {(uint8_t *)(f->gated ? l->neurons.gate : l->neurons.up).data,
                                slot * l->neurons.slot_bytes, &d->uploader};
    hold_slice(&room, f, expert, ffn_blob(f, expert));
}

bool gpu_finish_moves(struct device *base, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    card_enter(d->gpu);
    CARD_DO(d->gpu, cuStreamSynchronize, d->gpu->copies);
    for (int layer = 0; layer < d->shape->layers; layer++) {
        int16_t *slots = d->layers[layer].slots;
        const struct experts *e = &gpu_source(d, layer)->experts;
        for (int i = 0; i < e->count; i++) {
            if (slots[i] >= NO_SLOT)
                continue;
            slots[i] = (int16_t)(d->gpu->failed ? NO_SLOT : arriving(slots[i]));
            gpu_release(d, ffn_blob(&e->ffn, i), ffn_stored_bytes(&e->ffn, e->ffn.slice_neurons));
        }
    }
    return card_check(d->gpu, err);
}
