/* The kernels for any processor, with each vector operation spelt out in plain C. */
#define LANES 4
#define TARGET
#define SIGNED_BYTES 1
#define DOT_ROWS 1
#define TILE_TOKENS 3
#include "engine/cpu/kernels/vector.h"

typedef VECTOR_OF(int16_t) vsigned;

/* Without the processor's help these are long, so they are not copied into every loop. */
static __attribute__((noinline)) vfloat convert_halves(const uint8_t *halves, int stride)
{
    vfloat v;
    for (int lane = 0; lane < LANES; lane++, halves += stride)
        v[lane] = half_to_float((uint16_t)(halves[0] | halves[1] << 8));
    return v;
}

static __attribute__((noinline)) vword multiply_pairs(vword a, vword b)
{
    vword sum;
    for (int lane = 0; lane < LANES; lane++) {
        int32_t low = ((vsigned)a)[2 * lane] * ((vsigned)b)[2 * lane];
        int32_t high = ((vsigned)a)[2 * lane + 1] * ((vsigned)b)[2 * lane + 1];
        sum[lane] = (uint32_t)low + (uint32_t)high;
    }
    return sum;
}

INLINE vfloat load_halves(const uint8_t *halves)
{
    return convert_halves(halves, 2);
}

INLINE vint load_bytes(const uint8_t *bytes)
{
    return (vint){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE vint load_signed_bytes(const uint8_t *bytes)
{
    return (load_bytes(bytes) ^ 128) - 128;
}

INLINE vfloat spread_halves(const uint8_t *halves, int stride)
{
    (void)stride;
    return convert_halves(halves, 0);
}

INLINE vword load_levels(const int8_t *levels)
{
    return load_words(levels);
}

static __attribute__((noinline)) vword choose_bytes(vbyte from, vbyte numbers)
{
    for (int i = 0; i < 4 * LANES; i++)
        numbers[i] = from[numbers[i]];
    return (vword)numbers;
}

INLINE vword look_up_bytes(vword levels, vword bytes)
{
    return choose_bytes((vbyte)levels, (vbyte)bytes);
}

INLINE vfloat each_twice(vfloat v)
{
    return (vfloat){v[0], v[0], v[1], v[1]};
}

INLINE vfloat fused(vfloat a, vfloat b, vfloat addend)
{
    return a * b + addend;
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return (vfloat)((vword)keep_where(a > b, a) | (vword)keep_where(~(a > b), b));
}

INLINE float lanes_total(vfloat v)
{
    return (v[0] + v[1]) + (v[2] + v[3]);
}

INLINE vfloat pair_totals(vfloat low, vfloat high)
{
    return (vfloat){low[0], low[2], high[0], high[2]} + (vfloat){low[1], low[3], high[1], high[3]};
}

INLINE float lanes_largest(vfloat v)
{
    return MAX(MAX(v[0], v[1]), MAX(v[2], v[3]));
}

INLINE void transpose(vword *v)
{
    vword was[LANES] = {v[0], v[1], v[2], v[3]};
    unrolled_for (int i = 0; i < LANES; i++) {
        v[i] = (vword){was[0][i], was[1][i], was[2][i], was[3][i]};
    }
}

INLINE vword blend_bytes(vword even, vword odd)
{
    return (even & 0x00ff00ffU) | (odd & 0xff00ff00U);
}

INLINE vword blend_halves(vword low, vword high)
{
    return (low & 0xffffU) | (high & 0xffff0000U);
}

/* Two products of signed bytes fit in 16 bits, since an input is never -128. */
INLINE vword byte_products(vword sum, vword codes, vword bytes)
{
    vsigned even = ((vsigned)((vshort)codes << 8) >> 8) * ((vsigned)((vshort)bytes << 8) >> 8);
    vsigned odd = ((vsigned)codes >> 8) * ((vsigned)bytes >> 8);
    return (vword)((vshort)sum + (vshort)even + (vshort)odd);
}

INLINE vword products(vword running, vword codes, vword bytes, int bits)
{
    (void)bits;
    vword pairs = byte_products((vword){0}, codes, bytes);
    return running + (vword)(((vint)(pairs << 16) >> 16) + ((vint)pairs >> 16));
}

INLINE vword products_joined(vword first, vword second, int bits)
{
    (void)bits;
    return first + second;
}

INLINE vint products_total(vword running, int bits)
{
    (void)bits;
    return (vint)running;
}

INLINE vword pair_products(vword sum, vword a, vword b)
{
    return sum + multiply_pairs(a, b);
}

#include "engine/cpu/kernels/table.h"

const struct kernels kernels_portable = KERNEL_TABLE("portable");
