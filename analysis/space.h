#pragma once

/* The mappings of one recorded process, or of the kernel. nullptr is an empty space. */

#include "common/macro.h"

typedef struct Span {
    uint64_t start, end;
    uint64_t offset; /* of `start` in the object */
    void *object;
} Span;

typedef struct Space {
    unsigned n_refs;
    uint32_t version; /* new whenever a mapped address may have changed its meaning */
    Span *spans;      /* in order, none overlapping */
    size_t n_spans;
} Space;

/* A child shares its parent's space until either maps something. */
Space *space_ref(Space *space);
void space_unref(Space *space);

/* Replaces whatever the span covers; a nullptr object only removes. `versions` counts those given.
 */
void space_map(Space **space, Span span, uint32_t *versions);

const Span *space_find(const Space *space, uint64_t address);
bool space_overlaps(const Space *space, uint64_t start, uint64_t end);
uint64_t space_count_mapped(const Space *space, uint64_t start, uint64_t end);
