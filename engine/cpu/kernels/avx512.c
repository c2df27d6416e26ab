/* The kernels for x86-64 with AVX-512 and its VNNI instructions. */
#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#ifndef TARGET /* the tests also build this file over emulated instructions */
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni,fma,f16c")))
#define VECTOR_REGISTER "v"
#endif
#define SIGNED_BYTES 0
#define DOT_ROWS 2
#define TILE_TOKENS 6
#include "engine/cpu/kernels/vector.h"

INLINE vfloat load_halves(const uint8_t *halves)
{
    return (vfloat)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)halves));
}

INLINE vint load_bytes(const uint8_t *bytes)
{
    return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)bytes));
}

INLINE vint load_signed_bytes(const uint8_t *bytes)
{
    return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)bytes));
}

INLINE vfloat spread_halves(const uint8_t *halves, int stride)
{
    __m512 four = _mm512_castps128_ps512(_mm_cvtph_ps(_mm_loadu_si64(halves)));
    const vword eights = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    return (vfloat)_mm512_permutexvar_ps((__m512i)(eights * (unsigned)(stride / 2)), four);
}

INLINE vword load_levels(const int8_t *levels)
{
    return (vword)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)levels));
}

INLINE vword look_up_bytes(vword levels, vword bytes)
{
    return (vword)_mm512_shuffle_epi8((__m512i)levels, (__m512i)bytes);
}

INLINE uint32_t have_bit(vword indices, int bit)
{
    return _mm512_test_epi16_mask((__m512i)indices, _mm512_set1_epi16((short)bit));
}

/* Those of the indices that are `chosen` become entries, from among 64. */
INLINE __m512i look_up_some(const uint16_t *book, __m512i indices, uint32_t chosen)
{
    return _mm512_mask2_permutex2var_epi16((__m512i)load_words(book), indices, chosen,
                                           (__m512i)load_words(book + 32));
}

/* Trying every part of the book in registers is faster than gathering from it. */
INLINE vword look_up_entries(const uint16_t *book, int size, vword indices)
{
    uint32_t odd = have_bit(indices, 64), upper = have_bit(indices, 128);
    __m512i entries = (__m512i)indices, page = (__m512i)((vshort)indices >> 8);
    unrolled_for (int i = 0; i < size / 256; i++, book += 256) {
        __m512i low = look_up_some(book + 64, look_up_some(book, (__m512i)indices, ~odd), odd);
        __m512i high =
            look_up_some(book + 192, look_up_some(book + 128, (__m512i)indices, ~odd), odd);
        __m512i found = _mm512_mask_blend_epi16(upper, low, high);
        entries =
            i ? _mm512_mask_blend_epi16(_mm512_cmpeq_epi16_mask(page, _mm512_set1_epi16((short)i)),
                                        entries, found)
              : found;
    }
    return (vword)entries;
}

INLINE vfloat each_twice(vfloat v)
{
    const vword from = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
    return (vfloat)_mm512_permutexvar_ps((__m512i)from, (__m512)v);
}

INLINE vfloat fused(vfloat a, vfloat b, vfloat addend)
{
    return (vfloat)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)addend);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return (vfloat)_mm512_max_ps((__m512)a, (__m512)b);
}

INLINE float lanes_total(vfloat v)
{
    return _mm512_reduce_add_ps((__m512)v);
}

INLINE vfloat pair_totals(vfloat low, vfloat high)
{
    const vword even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (vfloat)_mm512_permutex2var_epi32((__m512i)low, (__m512i)even, (__m512i)high) +
           (vfloat)_mm512_permutex2var_epi32((__m512i)low, (__m512i)(even + 1), (__m512i)high);
}

INLINE float lanes_largest(vfloat v)
{
    return _mm512_reduce_max_ps((__m512)v);
}

/* Interleaving each vector with the one half-way on, four times over, is a transposition. */
INLINE void transpose(vword *v)
{
    const vword low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    unrolled_for (int round = 0; round < 4; round++) {
        vword was[LANES];
        unrolled_for (int i = 0; i < LANES; i++) {
            was[i] = v[i];
        }
        unrolled_for (int i = 0; i < LANES; i++) {
            v[i] = (vword)_mm512_permutex2var_epi32(
                (__m512i)was[i / 2], (__m512i)(low + i % 2 * 8U), (__m512i)was[i / 2 + 8]);
        }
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

INLINE vword products(vword running, vword codes, vword bytes, int bits)
{
    (void)bits;
    return pinned((vword)_mm512_dpbusd_epi32((__m512i)running, (__m512i)codes, (__m512i)bytes));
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
    return (vword)((vshort)sum + (vshort)_mm512_maddubs_epi16((__m512i)codes, (__m512i)bytes));
}

INLINE vword pair_products(vword sum, vword a, vword b)
{
    return (vword)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#include "engine/cpu/kernels/table.h"

const struct kernels kernels_avx512 = KERNEL_TABLE("avx512");
#endif
