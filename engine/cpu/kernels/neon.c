/* The kernels for arm64 with the dot product extension. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TARGET
#define VECTOR_REGISTER "w"
#define SIGNED_BYTES 1
#define DOT_ROWS 2
#define TILE_TOKENS 6
#include "engine/cpu/kernels/vector.h"

INLINE vfloat load_halves(const uint8_t *halves)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(halves)));
}

INLINE uint8x8_t load_four(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return vreinterpret_u8_u32(vdup_n_u32(word));
}

INLINE vint load_bytes(const uint8_t *bytes)
{
    return (vint)vmovl_u16(vget_low_u16(vmovl_u8(load_four(bytes))));
}

INLINE vint load_signed_bytes(const uint8_t *bytes)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_four(bytes)))));
}

INLINE vfloat spread_halves(const uint8_t *halves, int stride)
{
    (void)stride;
    uint16_t half;
    memcpy(&half, halves, sizeof half);
    return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
}

INLINE vword load_levels(const int8_t *levels)
{
    return load_words(levels);
}

INLINE vword look_up_bytes(vword levels, vword bytes)
{
    return (vword)vqtbl1q_u8((uint8x16_t)levels, (uint8x16_t)bytes);
}

INLINE vfloat each_twice(vfloat v)
{
    return vzip1q_f32(v, v);
}

INLINE vfloat fused(vfloat a, vfloat b, vfloat addend)
{
    return vfmaq_f32(addend, a, b);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return vmaxq_f32(a, b);
}

INLINE float lanes_total(vfloat v)
{
    return vaddvq_f32(v);
}

INLINE vfloat pair_totals(vfloat low, vfloat high)
{
    return vpaddq_f32(low, high);
}

INLINE float lanes_largest(vfloat v)
{
    return vmaxvq_f32(v);
}

INLINE void transpose(vword *v)
{
    uint32x4x2_t even = vzipq_u32(v[0], v[2]), odd = vzipq_u32(v[1], v[3]);
    unrolled_for (int half = 0; half < 2; half++) {
        v[2 * half] = vzip1q_u32(even.val[half], odd.val[half]);
        v[2 * half + 1] = vzip2q_u32(even.val[half], odd.val[half]);
    }
}

INLINE vword blend_bytes(vword even, vword odd)
{
    return vbslq_u32(vdupq_n_u32(0x00ff00ff), even, odd);
}

INLINE vword blend_halves(vword low, vword high)
{
    return vbslq_u32(vdupq_n_u32(0xffff), low, high);
}

/* In assembly, since older compilers offer the intrinsic only to files built for such cores. */
INLINE vword products(vword running, vword codes, vword bytes, int bits)
{
    (void)bits;
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(running)
            : "w"(codes), "w"(bytes));
    return running;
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

INLINE vword byte_products(vword sum, vword codes, vword bytes)
{
    int8x16_t first = (int8x16_t)codes, second = (int8x16_t)bytes;
    int16x8_t low = vmull_s8(vget_low_s8(first), vget_low_s8(second));
    return (vword)((vshort)sum + (vshort)vpaddq_s16(low, vmull_high_s8(first, second)));
}

INLINE vword pair_products(vword sum, vword a, vword b)
{
    int16x8_t first = (int16x8_t)a, second = (int16x8_t)b;
    int32x4_t low = vmull_s16(vget_low_s16(first), vget_low_s16(second));
    return sum + (vword)vpaddq_s32(low, vmull_high_s16(first, second));
}

#include "engine/cpu/kernels/table.h"

const struct kernels kernels_neon = KERNEL_TABLE("neon");
#endif
