/* Stands in for the compiler's header, so that the AVX-512 kernels run on any processor. SIMDe
 * has most of the instructions; the rest are spelt out here. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#include "engine/base/numbers.h"

#define TARGET
#define kernels_avx512 kernels_avx512_emulated

#define SPELL_OUT(name, result, source, element, expression)                                       \
    static inline result name(source from)                                                         \
    {                                                                                              \
        element in[16];                                                                            \
        __typeof__(expression) out[16];                                                            \
        memcpy(in, &from, sizeof in);                                                              \
        for (int lane = 0; lane < 16; lane++) {                                                    \
            in[0] = in[lane];                                                                      \
            out[lane] = expression;                                                                \
        }                                                                                          \
        return *(result *)memcpy(&(result){0}, out, sizeof out);                                   \
    }

#undef _mm512_cvtph_ps
#undef _mm_cvtph_ps
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps

SPELL_OUT(_mm512_cvtph_ps, __m512, __m256i, uint16_t, half_to_float(in[0]))
SPELL_OUT(_mm512_cvtepu8_epi32, __m512i, __m128i, uint8_t, (int32_t)in[0])
SPELL_OUT(_mm512_cvtepi8_epi32, __m512i, __m128i, int8_t, (int32_t)in[0])

static inline __m128 _mm_cvtph_ps(__m128i from)
{
    uint16_t in[4];
    memcpy(in, &from, sizeof in);
    return (__m128){half_to_float(in[0]), half_to_float(in[1]), half_to_float(in[2]),
                    half_to_float(in[3])};
}

static inline float _mm512_reduce_add_ps(__m512 v)
{
    float sum = 0;
    for (int lane = 0; lane < 16; lane++)
        sum += v[lane];
    return sum;
}

static inline float _mm512_reduce_max_ps(__m512 v)
{
    float largest = v[0];
    for (int lane = 1; lane < 16; lane++)
        largest = MAX(largest, v[lane]);
    return largest;
}

#undef _mm512_cmpeq_epi16_mask

static inline uint32_t _mm512_cmpeq_epi16_mask(__m512i a, __m512i b)
{
    return ~_mm512_test_epi16_mask(a ^ b, a ^ b);
}
