/* The kernels for x86-64 with AVX2, FMA and F16C. */
#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma,f16c")))
#define VECTOR_REGISTER "x"
#define SIGNED_BYTES 1
#define DOT_ROWS 1
#define TILE_TOKENS 4
#include "engine/cpu/kernels/vector.h"

INLINE vfloat load_halves(const uint8_t *halves)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)halves));
}

INLINE vint load_bytes(const uint8_t *bytes)
{
    return (vint)_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes));
}

INLINE vint load_signed_bytes(const uint8_t *bytes)
{
    return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(bytes));
}

INLINE vfloat spread_halves(const uint8_t *halves, int stride)
{
    (void)stride;
    int16_t half;
    memcpy(&half, halves, sizeof half);
    return _mm256_cvtph_ps(_mm_set1_epi16(half));
}

INLINE vword load_levels(const int8_t *levels)
{
    return (vword)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)levels));
}

INLINE vword look_up_bytes(vword levels, vword bytes)
{
    return (vword)_mm256_shuffle_epi8((__m256i)levels, (__m256i)bytes);
}

INLINE vfloat each_twice(vfloat v)
{
    return _mm256_permutevar8x32_ps(v, _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3));
}

INLINE vfloat fused(vfloat a, vfloat b, vfloat addend)
{
    return _mm256_fmadd_ps(a, b, addend);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return _mm256_max_ps(a, b);
}

INLINE float lanes_total(vfloat v)
{
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE vfloat pair_totals(vfloat low, vfloat high)
{
    vfloat sums = _mm256_shuffle_ps(low, high, 0x88) + _mm256_shuffle_ps(low, high, 0xdd);
    return (vfloat)_mm256_permute4x64_pd((__m256d)sums, 0xd8);
}

INLINE float lanes_largest(vfloat v)
{
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return MAX(two[0], two[1]);
}

/* Words within each 128 bits first, then those blocks. */
INLINE void transpose(vword *v)
{
    __m256i a[LANES], b[LANES];
    unrolled_for (int i = 0; i < LANES; i += 2) {
        a[i] = _mm256_unpacklo_epi32((__m256i)v[i], (__m256i)v[i + 1]);
        a[i + 1] = _mm256_unpackhi_epi32((__m256i)v[i], (__m256i)v[i + 1]);
    }
    unrolled_for (int i = 0; i < LANES; i += 2) {
        int from = i / 4 * 4 + i % 4 / 2;
        b[i] = _mm256_unpacklo_epi64(a[from], a[from + 2]);
        b[i + 1] = _mm256_unpackhi_epi64(a[from], a[from + 2]);
    }
    unrolled_for (int i = 0; i < 4; i++) {
        v[i] = (vword)_mm256_permute2x128_si256(b[i], b[i + 4], 0x20);
        v[i + 4] = (vword)_mm256_permute2x128_si256(b[i], b[i + 4], 0x31);
    }
}

INLINE vword blend_bytes(vword even, vword odd)
{
    return (vword)_mm256_blendv_epi8((__m256i)odd, (__m256i)even, _mm256_set1_epi16(0xff));
}

INLINE vword blend_halves(vword low, vword high)
{
    return (vword)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
}

INLINE vword widen(__m256i pairs)
{
    return (vword)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* Products are summed in pairs into 16 bits. Sixteen with codes of up to 4 bits fit there; with
 * 8-bit codes even two fit only once the code's sign has been moved to the other factor. */
INLINE vword products(vword running, vword codes, vword bytes, int bits)
{
    __m256i a = (__m256i)codes, b = (__m256i)bytes;
    __m256i pairs = bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a))
                              : _mm256_maddubs_epi16(a, b);
    return pinned(bits <= 4 ? (vword)((vshort)running + (vshort)pairs) : running + widen(pairs));
}

INLINE vword products_joined(vword first, vword second, int bits)
{
    return bits <= 4 ? (vword)((vshort)first + (vshort)second) : first + second;
}

INLINE vint products_total(vword running, int bits)
{
    return (vint)(bits <= 4 ? widen((__m256i)running) : running);
}

INLINE vword byte_products(vword sum, vword codes, vword bytes)
{
    return pinned(
        (vword)((vshort)sum + (vshort)_mm256_maddubs_epi16((__m256i)codes, (__m256i)bytes)));
}

INLINE vword pair_products(vword sum, vword a, vword b)
{
    return pinned(sum + (vword)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

#include "engine/cpu/kernels/table.h"

const struct kernels kernels_avx2 = KERNEL_TABLE("avx2");
#endif
