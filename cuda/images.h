/* The compiled kernels. cuda/embed.sh writes their definition while building. */
#pragma once

#include <stdbool.h>

struct kernel_image {
    int capability; /* 86 for sm_86; 0 ends a list */
    bool portable;  /* PTX, which the driver compiles for this capability or any later one */
    const char *data;
};

struct kernel_images {
    int toolkit;          /* the CUDA that compiled them, as 12040 for 12.4; 0 if none did */
    const char *checksum; /* of them all */
    const struct kernel_image *list;
};

extern const struct kernel_images kernel_images;
