#pragma once

/* What tacho puts after the last feature, where other readers do not look: compressed notes, then a
 * footer that finds them, sums the file up and checks it. */

#include "common/perfdata/checksum.h"
#include "common/perfdata/header.h"
#include "common/perfdata/summary.h"

#define NOTES_VERSION 1
#define FOOTER_SIZE 104

/* The checksum covers all but these last bytes, itself and the magic, in the order of writing: from
 * the end of perf's header on, and then that header. */
#define FOOTER_UNCHECKED 16

typedef struct Footer {
    PerfSummary summary;
    uint64_t notes_offset, version, checksum;
} Footer;

/* Fills in the span and the boot id. */
void summary_describe(PerfSummary *summary, const PerfHeader *header);

/* The two parts of the footer. */
void footer_put_checked(Buffer *out, const PerfSummary *summary, uint64_t notes_offset);
void footer_put_checksum(Buffer *out, uint64_t checksum);

/* -EMEDIUMTYPE if these bytes are no footer. */
int footer_decode(const uint8_t bytes[static FOOTER_SIZE], Footer *ret);

/* Appends one zstd frame. A file may have several. */
void notes_compress(const Buffer *notes, Buffer *out);
int notes_expand(const Buffer *compressed, Buffer *notes);
