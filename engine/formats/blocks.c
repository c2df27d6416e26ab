#include "engine/formats/blocks.h"

#include "engine/base/numbers.h"
#include "engine/formats/repack.h"

enum { RUN = 16, VALUES_AT_ONCE = 4 * BLOCK_MAX_VALUES };

static void decode_blocks(enum tensor_type type, const uint8_t *bytes, size_t count, float *values)
{
    for (size_t done = 0; done < count; done += VALUES_AT_ONCE) {
        uint8_t row[2 * VALUES_AT_ONCE];
        int width = (int)MIN(count - done, VALUES_AT_ONCE);
        repack_row(type, bytes + tensor_type_bytes(type, done), width, row);
        row_decode(repack_type(type), row, width, values + done);
    }
}

/* Whole runs go through a copy of fixed length, which lets compilers vectorise them. */
static void decode_halves(const uint8_t *bytes, size_t count, bool brain, float *restrict values)
{
    for (; count >= RUN; count -= RUN, bytes += 2 * RUN, values += RUN) {
        uint16_t run[RUN];
        memcpy(run, bytes, sizeof run);
        if (brain)
            for (int i = 0; i < RUN; i++)
                values[i] = float_from_bits((uint32_t)run[i] << 16);
        else
            for (int i = 0; i < RUN; i++)
                values[i] = half_to_float(run[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half = (uint16_t)(bytes[2 * i] | bytes[2 * i + 1] << 8);
        values[i] = brain ? float_from_bits((uint32_t)half << 16) : half_to_float(half);
    }
}

static float decode_wide(enum tensor_type type, const uint8_t *bytes)
{
    union {
        double real;
        int64_t large;
        int32_t small;
    } number;
    memcpy(&number, bytes, tensor_formats[type].block_bytes);
    if (type == TENSOR_U8)
        return bytes[0];
    if (type == TENSOR_F64)
        return (float)number.real;
    return type == TENSOR_I64 ? (float)number.large : (float)number.small;
}

void tensor_decode(enum tensor_type type, const uint8_t *bytes, size_t count, float *values)
{
    if (tensor_type_is_quantized(type))
        decode_blocks(type, bytes, count, values);
    else if (type == TENSOR_F16 || type == TENSOR_BF16)
        decode_halves(bytes, count, type == TENSOR_BF16, values);
    else if (type == TENSOR_F32)
        memcpy(values, bytes, count * sizeof *values);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = decode_wide(type, bytes + i * tensor_formats[type].block_bytes);
}
