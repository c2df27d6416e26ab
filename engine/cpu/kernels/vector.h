/* Vectors of LANES lanes, and what an instruction set must supply for the templates to work.
 *
 * Before including this, its file defines:
 *   LANES          4, 8 or 16
 *   TARGET         the attribute that lets a function use the instructions
 *   SIGNED_BYTES   1 if `products` wants 8-bit codes less 128, 0 if it takes them as they are
 *   DOT_ROWS       how many rows' codes its registers hold at once, 1 or 2
 *   TILE_TOKENS    how many tokens its registers can multiply by two vectors of rows
 * It then defines the functions declared here, and includes table.h. */
#pragma once

#include "engine/base/numbers.h"
#include "engine/cpu/kernels.h"

#define INLINE static inline TARGET __attribute__((always_inline))
#define KERNEL static TARGET
#ifdef KERNELS_ROLLED /* slower, but far quicker to compile */
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define unrolled_for(...) UNROLLED for (__VA_ARGS__)

#define VECTOR_OF(type) type __attribute__((vector_size(LANES * 4)))
typedef VECTOR_OF(float) vfloat;
typedef VECTOR_OF(int32_t) vint;
typedef VECTOR_OF(uint32_t) vword;
typedef VECTOR_OF(uint16_t) vshort;
typedef VECTOR_OF(uint8_t) vbyte;

/* One value for each lane, from memory of any alignment. */
INLINE vfloat load_halves(const uint8_t *halves);
INLINE vint load_bytes(const uint8_t *bytes);
INLINE vint load_signed_bytes(const uint8_t *bytes);
/* One f16 for each eight lanes; they are `stride` bytes apart, at most 6. */
INLINE vfloat spread_halves(const uint8_t *halves, int stride);
/* Sixteen bytes, as many times over as fit. */
INLINE vword load_levels(const int8_t *levels);

/* Each byte, which is under 16, is replaced by the one of such levels that it numbers. */
INLINE vword look_up_bytes(vword levels, vword bytes);
/* As groups.h describes it. */
INLINE vword look_up_entries(const uint16_t *book, int size, vword indices);
/* Lane i is lane i / 2 of `v`. */
INLINE vfloat each_twice(vfloat v);

INLINE vfloat fused(vfloat a, vfloat b, vfloat addend);
INLINE vfloat larger(vfloat a, vfloat b);
INLINE float lanes_total(vfloat v);
INLINE float lanes_largest(vfloat v);
/* The sums of neighbouring lanes: those of `low`, then those of `high`. */
INLINE vfloat pair_totals(vfloat low, vfloat high);
/* Of LANES vectors, in place. */
INLINE void transpose(vword *v);
/* The low 16 bits of each lane of `low`, with the high 16 of `high`. */
INLINE vword blend_halves(vword low, vword high);
/* The even bytes of `even`, with the odd bytes of `odd`. */
INLINE vword blend_bytes(vword even, vword odd);

/* Adds, in each lane, four codes of at most `bits` times four signed bytes. The running value
 * starts as 0, takes up to eight such steps, and means nothing until products_total reads it. */
INLINE vword products(vword running, vword codes, vword bytes, int bits);
INLINE vword products_joined(vword first, vword second, int bits); /* of up to four steps each */
INLINE vint products_total(vword running, int bits);
/* Adds, in each 16 bits, two codes of at most 6 bits times two signed bytes. */
INLINE vword byte_products(vword sum, vword codes, vword bytes);
/* Adds, in each lane, the products of two pairs of signed 16-bit numbers. It may wrap. */
INLINE vword pair_products(vword sum, vword a, vword b);

/* Holds a value in a register at this point. Compilers would load a line again for each use, and
 * put each chain of products together, which fills the processor's queue with one chain's waiting.
 */
INLINE vword pinned(vword v)
{
#ifdef VECTOR_REGISTER
    __asm__ volatile("" : "+" VECTOR_REGISTER(v));
#endif
    return v;
}

#if LANES < 16 /* narrower sets have no registers to hold a book in */
INLINE vword look_up_entries(const uint16_t *book, int size, vword indices)
{
    (void)size;
    vshort entries = {0};
    unrolled_for (int i = 0; i < 2 * LANES; i++) {
        entries[i] = book[((vshort)indices)[i]];
    }
    return (vword)entries;
}
#endif

/* Only into the second-level cache, which can wait for many more lines at once than the first. */
INLINE void fetch_line(const void *line)
{
    __builtin_prefetch(line, 0, 2);
}

INLINE vword load_words(const void *from)
{
    vword v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vfloat load_floats(const float *from)
{
    return (vfloat)load_words(from);
}

INLINE void store_words(void *to, vword v)
{
    memcpy(to, &v, sizeof v);
}

INLINE void store_floats(float *to, vfloat v)
{
    store_words(to, (vword)v);
}

INLINE vfloat splat(float value)
{
    return value - (vfloat){0};
}

INLINE vfloat to_floats(vint v)
{
    return __builtin_convertvector(v, vfloat);
}

/* To the nearest, for sizes below 2^22. Anything else gives nonsense, but harmlessly. */
INLINE vword to_words(vfloat v)
{
    return (vword)(v + 0x1.8p23F) - 0x4b400000U;
}

INLINE vfloat magnitude(vfloat v)
{
    return (vfloat)((vword)v & 0x7fffffffU);
}

INLINE vfloat keep_where(vint mask, vfloat v)
{
    return (vfloat)(mask & (vint)v);
}

/* Masks the lanes from `first` up to, but not including, `end`. */
INLINE vint lanes_between(int first, int end)
{
    static const int32_t numbers[MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
    vint lane = (vint)load_words(numbers);
    return (lane >= first) & (lane < end);
}
