/* All that the kernels need from CUDA. They are otherwise plain C, so that the emulator, which
 * has its own version of this file, compiles the same source for the host. */
#pragma once

#include "cuda/kernels/arguments.h"

#define DEVICE static __device__ __forceinline__
#define CODE_TABLE static __device__ const
#define SHARED __shared__ __align__(16)
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1") /* so that every turn of the loop rounds alike */
#define KERNEL(name, threads)                                                                      \
    extern "C" __global__ __launch_bounds__(threads, WIDE_BLOCK / threads) void name(              \
        const struct name##_arguments a)

#define WHOLE_WARP 0xffffffffU

DEVICE void block_sync(void)
{
    __syncthreads();
}

DEVICE void warp_sync(void)
{
    __syncwarp();
}

/* No load moves past this point, in either direction. Left to itself the compiler asks for half of
 * a lane's weights, waits, and only then asks for the rest. */
DEVICE void loads_issue(void)
{
    __syncwarp(__activemask());
}

/* `value` again, but seeming to depend on `varying`, which is not negative. Otherwise the offsets
 * for every weight type are hoisted out of the loop over rows, and take all the registers. */
DEVICE int tied_to(int value, int varying)
{
    int zero;
    asm("shr.s32 %0, %1, 31;" : "=r"(zero) : "r"(varying));
    return value | zero;
}

/* The value of the lane whose number differs by the bits of `mask`. */
DEVICE float warp_swap(float value, int mask)
{
    return __shfl_xor_sync(WHOLE_WARP, value, mask);
}

DEVICE uint32_t warp_ballot(bool vote)
{
    return __ballot_sync(WHOLE_WARP, vote);
}

DEVICE void memory_fence(void)
{
    __threadfence();
}

DEVICE uint32_t atomic_add(uint32_t *target, uint32_t value)
{
    return atomicAdd(target, value);
}

DEVICE void atomic_max(uint64_t *target, uint64_t value)
{
    atomicMax((unsigned long long *)target, (unsigned long long)value);
}

DEVICE uint64_t clock_nanoseconds(void)
{
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

DEVICE int count_bits(uint32_t word)
{
    return __popc(word);
}

/* Byte i of the result is the byte of high:low that nibble i of `choice` names. */
DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t choice)
{
    return __byte_perm(low, high, choice);
}

/* `sum` plus the products of four pairs of signed bytes. */
DEVICE int dot_bytes(uint32_t a, uint32_t b, int sum)
{
#if __CUDA_ARCH__ >= 610
    return __dp4a((int)a, (int)b, sum);
#else
    for (int shift = 0; shift < 32; shift += 8)
        sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
#endif
}

/* On tensor cores, a warp adds 16 rows times 8 columns, of 16 signed bytes each, to `sums`. With
 * g = lane / 4 and t = lane % 4, a lane brings bytes 4t to 4t + 3 of rows g and g + 8 and of column
 * g. Its sums are of row g with columns 2t and 2t + 1, and then of row g + 8 with the same two.
 * See "Matrix Fragments for mma.m16n8k16 with integer type" in NVIDIA's PTX ISA. */
DEVICE void warp_multiply_bytes(int *sums, uint32_t row, uint32_t later_row, uint32_t column)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(row), "r"(later_row), "r"(column));
#elif __CUDA_ARCH__ >= 750
    UNROLLED
    for (int half = 0; half < 2; half++)
        asm volatile(
            "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1])
            : "r"(half ? later_row : row), "r"(column));
#else
    __trap(); /* the host does not ask an older card */
#endif
}

DEVICE float as_float(uint32_t bits)
{
    return __uint_as_float(bits);
}

/* Of the low 16 bits. */
DEVICE float from_half(uint32_t bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}

DEVICE uint16_t to_half(float value)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(fmaxf(fminf(value, 65504.0F), -65504.0F)));
    return bits;
}

DEVICE void sine_cosine_pi(float half_turns, float *sine, float *cosine)
{
    sincospif(half_turns, sine, cosine);
}

DEVICE struct words words_of(uint4 v)
{
    struct words w = {{v.x, v.y, v.z, v.w}};
    return w;
}

DEVICE struct floats floats_of(float4 v)
{
    struct floats f = {{v.x, v.y, v.z, v.w}};
    return f;
}

/* Wide accesses, aligned to their size. "Once" is for what no thread will read again; "fixed" for
 * what this launch does not write; "fresh" for what another block of this launch has written. */

DEVICE struct words load_words(const void *address)
{
    return words_of(*(const uint4 *)address);
}

DEVICE struct words load_words_once(const void *address)
{
    return words_of(__ldcs((const uint4 *)address));
}

DEVICE struct words load_words_fixed(const void *address)
{
    return words_of(__ldg((const uint4 *)address));
}

DEVICE struct floats load_floats(const float *address)
{
    return floats_of(*(const float4 *)address);
}

DEVICE struct floats load_floats_fixed(const float *address)
{
    return floats_of(__ldg((const float4 *)address));
}

DEVICE struct floats load_floats_fresh(const float *address)
{
    return floats_of(__ldcg((const float4 *)address));
}

DEVICE void store_floats(float *address, struct floats f)
{
    *(float4 *)address = make_float4(f.at[0], f.at[1], f.at[2], f.at[3]);
}

DEVICE uint64_t load_64(const void *address)
{
    return *(const uint64_t *)address;
}

DEVICE uint32_t load_32(const void *address)
{
    return *(const uint32_t *)address;
}

DEVICE uint32_t load_32_once(const void *address)
{
    return __ldcs((const unsigned *)address);
}

DEVICE uint32_t load_16(const void *address)
{
    return *(const uint16_t *)address;
}
