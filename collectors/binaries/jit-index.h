#pragma once

/* The lines of one perf map file ("start size name", in hex), by address. Names stay in the file.
 *
 * Lines carry no time. All that is known is that one appeared between two reads, and no later than
 * the file was last written. Where it replaces another, samples from that span get neither name. */

#include "collectors/binaries/symbol-list.h"

typedef struct JitLine {
    uint64_t start;
    uint64_t since; /* when it was surely there; ascending in the order of the file */
    uint32_t size;
    uint32_t offset;   /* of the line */
    uint64_t earliest; /* when it may have appeared */
} JitLine;

/* Starts as zeros, apart from `birth`. */
typedef struct JitIndex {
    uint64_t birth;     /* shortly before the first sample */
    uint64_t restarted; /* when an earlier file was last read, or 0 */

    JitLine *lines; /* by start */
    size_t n_lines;
    uint32_t longest;
    uint64_t latest_since;

    uint64_t read_size, read_time;
    uint8_t tail[64]; /* the last bytes read, by which a file that was started over is noticed */
    size_t tail_size;
} JitIndex;

/* When one address was sampled. */
typedef struct JitSpan {
    uint64_t address, first, last;
} JitSpan;

void jit_index_done(JitIndex *index);

/* Forgets the lines, for a file that is another one now. */
void jit_index_restart(JitIndex *index);

/* Reads what the file has gained. It had this size, and was last `written`, at the time `now`. */
void jit_index_update(JitIndex *index, int fd, uint64_t size, uint64_t written, uint64_t now);

/* Adds the symbols that hold at the address during the span. False if no line covers it. */
bool jit_index_pick(const JitIndex *index, int fd, const JitSpan *span, SymbolList *into);
