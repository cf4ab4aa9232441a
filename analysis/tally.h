#pragma once

/* Adds samples up into a tree of rows: a root for each event, then a level for each key, or for
 * each caller of a function. Its size follows the rows, however many samples there are. */

#include "analysis/scan.h"

typedef uint32_t RowId; /* 0: none */

typedef struct Row {
    uint64_t stamp; /* the last sample counted, which a recursion must not count again */
    uint64_t total, total_samples;
    uint64_t self, self_samples;
    uint32_t value; /* a FunctionId or a TextId, as the level's key has it */
    RowId first_child, next_sibling;
    bool closed; /* gets no children */
} Row;

typedef enum RowOrder {
    ORDER_SELF,
    ORDER_TOTAL,
} RowOrder;

typedef struct Tally {
    /* Set by the caller. */
    const Namer *namer;
    const KeyList *keys;
    const char *callers_of; /* a pattern, in place of keys */
    size_t depth;           /* the levels to fill */

    Row *rows;
    size_t n_rows;
    U64Map children; /* by parent and value */
    U64Map verdicts; /* whether a function is one whose callers are wanted */
    uint64_t stamp;
    bool again; /* as the sample that is being added */
} Tally;

void tally_done(Tally *tally);

/* A ScanVisitor's function, with the tally as its user data. */
void tally_add(void *userdata, Sample *sample);

/* Zeroes the rows, for another scan. */
void tally_restart(Tally *tally);

const Key *tally_key(const Tally *tally, size_t level);

static inline uint64_t tally_child_key(RowId parent, uint32_t value) {
    return (uint64_t)parent << 32 | value;
}

/* With a parent of 0 and an event as the value, this finds a root. */
static inline RowId tally_find(const Tally *tally, RowId parent, uint32_t value) {
    return u64map_get(&tally->children, tally_child_key(parent, value));
}

/* Returns an array to free. `level` is that of the children. */
RowId *tally_children(const Tally *tally, RowId parent, size_t level, RowOrder order,
                      size_t *ret_n);

/* An object with the value's "name", and for a function its "binary" and whether it is "named". */
json_t *tally_value_to_json(const Tally *tally, size_t level, uint32_t value);
