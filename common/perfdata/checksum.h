#pragma once

/* XXH64 with a seed of 0. A CRC would take a third of the time that a report does. */

#include "common/macro.h"

typedef struct Checksum Checksum;

/* For free(). */
Checksum *checksum_new(void);
void checksum_add(Checksum *checksum, const void *data, size_t size);
uint64_t checksum_value(const Checksum *checksum);

uint64_t checksum_of(const void *data, size_t size);
