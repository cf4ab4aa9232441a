#pragma once

/* Compresses records the way perf does: one zstd stream, never ended, cut into COMPRESSED records.
 * Each of those is flushed, so the stream can be read up to wherever it stops. */

#include <zstd.h>

#include "common/buffer.h"

#define PACKER_LEVEL 1

/* No COMPRESSED record expands to more. */
#define PACKER_EXPANDED_MAX (128 * KIB)

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)
DEFINE_CLEANUP(ZSTD_DCtx *, ZSTD_freeDCtx)

/* A compressor that needs little memory. */
ZSTD_CCtx *packer_new(void);

void packer_put(ZSTD_CCtx *packer, const Buffer *records, Buffer *out);

/* Appends the marker that lets perf deliver the records that it has been sorting. */
void records_put_round(Buffer *records);
