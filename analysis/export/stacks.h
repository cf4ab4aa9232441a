#pragma once

/* The distinct stacks of a scan, each with the values of some keys, and what each weighs for each
 * event and slice of time. */

#include "analysis/scan.h"

/* A power of two. Slices widen until this many cover all samples. */
#define SLICES_MAX 128

typedef struct StackSet {
    /* Set by the caller. */
    bool timeline;
    void (*visit_source)(void *set, Source *source); /* may be nullptr */

    KeyList keys;
    Interner stacks; /* a TextId for each key, then the functions, leaf first */
    U64Map cells;
    Buffer scratch;

    uint64_t slice_width;
    uint64_t first_slice, last_slice; /* times, divided by the width */
} StackSet;

typedef struct StackView {
    const TextId *values;
    const FunctionId *functions;
    size_t depth;
} StackView;

typedef struct Cell {
    uint32_t event, stack;
    uint32_t slice; /* from the first */
    uint64_t weight;
} Cell;

void stack_set_done(StackSet *set);

/* Fills the set. Its keys become `keys`, none of them per frame, and the state. -ENODATA if there
 * are no samples. */
int stack_set_scan(StackSet *set, Scan *scan, const KeyList *keys, Error *error);

StackView stack_set_get(const StackSet *set, uint32_t stack);

/* Returns an array to free, of `cells.count`, in the order that the stacks were first seen. */
Cell *stack_set_cells(const StackSet *set);

/* Replaces `path` with a stack's FunctionIds from the root to the leaf. The keys' values come
 * first, as marks, except that a wait is marked beyond the leaf. */
void stack_set_path(const StackSet *set, Namer *namer, uint32_t stack, Buffer *path);
