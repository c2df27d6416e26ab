/* How fast the disk that holds a file can be read. */
#pragma once

#include "engine/base/error.h"

struct disk_rates {
    double bytes_per_s; /* in long reads */
    double reads_per_s; /* of a neuron's size, at random places, many in flight */
};

/* Reads the file as the disk tier does, for a fraction of a second. */
bool disk_rates_measure(const char *path, struct disk_rates *out, struct error *err);
