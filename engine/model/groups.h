/* Template: from a group as weights.h stores it to its codes and scales. The same steps serve one
 * group at a time, a vector with a group in each lane, and the GPU.
 *
 * Before including this, define:
 *   GROUP_STEP       what declares an inlined function
 *   GROUP_UNROLLED   what unrolls the loop that follows
 *   group_word       32 bits for each group
 *   group_real       a float for each group
 *   real_of_number(word), real_of_bits(word)   the float of a signed number, and of its own bits
 *   look_up_entries(book, size, word)          replaces each half of the word by the entry that it
 *                                              numbers; `size` is a multiple of 256
 * With a constant coding, only its own steps are left. */
#pragma once

#include "engine/model/codebooks.h"
#include "engine/model/weights.h"

GROUP_STEP group_word move_bits(group_word v, int from, int to)
{
    return from > to ? v >> (from - to) : v << (to - from);
}

/* For CODES_PLAIN. Each byte of the result depends only on the same byte of the lines. */
GROUP_STEP group_word quad_codes(const group_word *lines, int quad, int bits)
{
    if (bits == 8)
        return lines[quad];
    int low_bits = bits < 4 ? 2 : 4;
    group_word low = bits < 4 ? lines[quad / 4] >> (quad % 4 * 2) & 0x03030303U
                              : lines[quad % 4] >> (quad / 4 * 4) & 0x0f0f0f0fU;
    if (bits % 2)
        return low | (move_bits(lines[low_bits], quad, low_bits) & 0x01010101U << low_bits);
    if (bits == 6)
        return low | (move_bits(lines[4 + quad / 4], quad % 4 * 2, 4) & 0x30303030U);
    return low;
}

GROUP_STEP bool has_book(struct coding c)
{
    return c.codes >= CODES_IQ3_S;
}

/* What each nibble stands for, less the zero. Not for CODES_PLAIN. */
GROUP_STEP const int8_t *levels_of(struct coding c)
{
    return c.codes == CODES_IQ4       ? iq4_levels
           : c.codes == CODES_MXFP4   ? mxfp4_levels
           : c.codes == CODES_IQ3_S   ? iq3_s_levels
           : c.codes == CODES_IQ3_XXS ? iq3_xxs_levels
           : c.codes == CODES_IQ2_S   ? iq2_s_levels
           : c.codes == CODES_IQ2_XS  ? iq2_xs_levels
           : c.codes == CODES_IQ2_XXS ? iq2_xxs_levels
                                      : iq1_s_levels;
}

/* Which of the four lines of nibbles has a quad, and whether in the high ones. */
GROUP_STEP int nibble_line(int quad, struct coding c)
{
    return has_book(c) ? quad / 2 : quad % 4;
}

GROUP_STEP int nibble_is_high(int quad, struct coding c)
{
    return has_book(c) ? quad % 2 : quad / 4;
}

/* The line of signs, with its top nibble made whole where that holds something else. Each octet
 * then has an even number of minus signs, so that nibble is the parity of the other seven. */
GROUP_STEP group_word whole_signs(group_word line, struct coding c)
{
    if (c.codes == CODES_IQ3_S || c.codes == CODES_IQ2_S)
        return line;
    group_word parity = line ^ line << 16;
    parity ^= parity << 8;
    parity ^= parity << 4;
    return line ^ (parity & 0xf0000000U);
}

/* From an entry of four weights in each half to the first's in the low nibbles of each byte, and
 * the second's in the high ones. */
GROUP_STEP group_word interleave_quads(group_word entries)
{
    group_word swapped = (entries ^ entries >> 12) & 0x0000f0f0U;
    return entries ^ swapped ^ swapped << 12;
}

GROUP_STEP group_word octet_of_quads(const group_word *lines, const group_word *runs, int octet,
                                     struct coding c)
{
    group_word indices = lines[octet / 2] >> (octet % 2 * 8) & 0x00ff00ffU;
    if (c.codes == CODES_IQ3_XXS)
        return interleave_quads(look_up_entries(iq3_xxs_book, 256, indices));
    indices |= move_bits(runs[1] | runs[1] << 15, 2 * octet, 8) & 0x01000100U;
    return interleave_quads(look_up_entries(iq3_s_book, 512, indices));
}

/* The entries of octets `first` and `first` + 2. */
GROUP_STEP group_word octet_entries(const group_word *lines, const group_word *runs, int first,
                                    struct coding c)
{
    group_word indices = lines[0] >> (first * 8) & 0x00ff00ffU;
    if (c.codes == CODES_IQ2_XXS)
        return look_up_entries(iq2_xxs_book, 256, indices);
    if (c.codes == CODES_IQ2_XS) {
        group_word ninths = lines[1] >> 28;
        indices |= move_bits(ninths | ninths << 14, first, 8) & 0x01000100U;
        return look_up_entries(iq2_xs_book, 512, indices);
    }
    if (c.codes == CODES_IQ2_S) {
        indices |= move_bits(runs[1] | runs[1] << 12, 2 * first, 8) & 0x03000300U;
        return look_up_entries(iq2_s_book, 1024, indices);
    }
    indices |= move_bits(runs[1] | runs[2] << 16, 4 * first, 8) & 0x07000700U;
    return look_up_entries(iq1_s_book, 2048, indices);
}

/* Where there is a book, replaces the stored lines by four lines of nibbles. */
GROUP_STEP void look_up_lines(group_word *lines, const group_word *runs, struct coding c)
{
    if (!has_book(c))
        return;
    group_word octets[4], signs = whole_signs(lines[c.lines - 1], c);
    GROUP_UNROLLED
    for (int first = 0; first < 2; first++) {
        if (c.lines == 3) {
            octets[first] = octet_of_quads(lines, runs, first, c);
            octets[first + 2] = octet_of_quads(lines, runs, first + 2, c);
        } else {
            group_word entries = octet_entries(lines, runs, first, c);
            octets[first] = (entries & 0x3333U) | (entries << 14 & 0x33330000U);
            octets[first + 2] = (entries >> 16 & 0x3333U) | (entries >> 2 & 0x33330000U);
        }
    }
    GROUP_UNROLLED
    for (int octet = 0; octet < 4; octet++) {
        group_word flips = c.codes == CODES_IQ1 ? -(runs[1 + octet / 2] >> (octet % 2 * 4 + 3) & 1U)
                                                : signs << (3 - octet);
        lines[octet] = octets[octet] | (flips & 0x88888888U);
    }
}

/* Whether the first and second 16 weights have scales of their own. */
GROUP_STEP bool has_halves(struct coding c)
{
    return c.scaling == SCALING_SPLIT || c.scaling == SCALING_SPLIT_OFFSET ||
           c.scaling == SCALING_SPLIT_ODD;
}

GROUP_STEP bool has_minimums(struct coding c)
{
    return c.scaling == SCALING_OFFSET || c.scaling == SCALING_AFFINE ||
           c.scaling == SCALING_SPLIT_OFFSET;
}

GROUP_STEP int code_zero(struct coding c)
{
    return has_minimums(c) ? 0 : 1 << (c.bits - 1);
}

GROUP_STEP bool run_is_signed(int run, struct coding c)
{
    return c.scaling == SCALING_SPLIT || (c.scaling == SCALING_BYTE && run == 0);
}

/* What a group's scales are made of. Whatever its coding lacks goes unused. */
struct stored_scales {
    group_word runs[MAX_RUNS]; /* its bytes, widened as run_is_signed says */
    group_word last_line;
    group_real d, m;
};

GROUP_STEP group_real half_scale(const struct stored_scales *s, int half, struct coding c)
{
    switch (c.scaling) {
    case SCALING_OFFSET:
    case SCALING_BYTE:
        return s->d * real_of_number(s->runs[0]);
    case SCALING_SPLIT:
        return s->d * real_of_number(s->runs[half]);
    case SCALING_SPLIT_OFFSET:
        return s->d * real_of_number(s->runs[half] & 15U);
    case SCALING_EXPONENT:
        return real_of_bits(s->runs[0] << 23) * 0.5F;
    case SCALING_ODD:
        return s->d * 0.125F * real_of_number(s->last_line >> 27 | 1U);
    case SCALING_SPLIT_ODD:
        return s->d * 0.125F * real_of_number((move_bits(s->runs[0], 4 * half, 1) & 30U) | 1U);
    default:
        return s->d;
    }
}

/* Only if has_minimums. */
GROUP_STEP group_real half_minimum(const struct stored_scales *s, int half, struct coding c)
{
    if (c.scaling == SCALING_AFFINE)
        return -s->m;
    return s->m * real_of_number(c.scaling == SCALING_OFFSET ? s->runs[1] : s->runs[half] >> 4);
}
