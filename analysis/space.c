#include "analysis/space.h"

#include "common/alloc.h"

Space *space_ref(Space *space) {
    if (space)
        space->n_refs++;
    return space;
}

void space_unref(Space *space) {
    if (!space || --space->n_refs > 0)
        return;
    free(space->spans);
    free(space);
}

static Space *space_own(Space *shared, uint32_t *versions) {
    if (shared && shared->n_refs == 1)
        return shared;

    Space *own = NEW(Space, 1);
    *own = (Space){.n_refs = 1, .version = ++*versions};
    if (shared) {
        own->spans = xmemdup(shared->spans, shared->n_spans * sizeof(Span));
        own->n_spans = shared->n_spans;
        shared->n_refs--;
    }
    return own;
}

/* The index of the first span that ends after the address. */
static size_t space_search(const Space *space, uint64_t address) {
    size_t low = 0, high = space->n_spans;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (space->spans[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void space_map(Space **space, Span span, uint32_t *versions) {
    if (span.start >= span.end)
        return;

    Space *own = *space = space_own(*space, versions);
    size_t first = space_search(own, span.start), after = first;
    while (after < own->n_spans && own->spans[after].start < span.end)
        after++;

    /* The covered spans give way to this one and to what sticks out on either side. */
    Span pieces[3];
    size_t n = 0;
    if (after > first && own->spans[first].start < span.start) {
        pieces[n] = own->spans[first];
        pieces[n++].end = span.start;
    }
    if (span.object)
        pieces[n++] = span;
    if (after > first && own->spans[after - 1].end > span.end) {
        pieces[n] = own->spans[after - 1];
        pieces[n].offset += span.end - pieces[n].start;
        pieces[n++].start = span.end;
    }
    if (after > first)
        own->version = ++*versions;

    size_t n_later = own->n_spans - after;
    own->spans = array_reserve(own->spans, own->n_spans + n + 1, sizeof(Span));
    memmove(own->spans + first + n, own->spans + after, n_later * sizeof(Span));
    memcpy(own->spans + first, pieces, n * sizeof(Span));
    own->n_spans = first + n + n_later;
}

const Span *space_find(const Space *space, uint64_t address) {
    if (!space)
        return nullptr;

    size_t i = space_search(space, address);
    return i < space->n_spans && space->spans[i].start <= address ? &space->spans[i] : nullptr;
}

bool space_overlaps(const Space *space, uint64_t start, uint64_t end) {
    size_t i = space ? space_search(space, start) : 0;

    return space && i < space->n_spans && space->spans[i].start < end;
}

uint64_t space_count_mapped(const Space *space, uint64_t start, uint64_t end) {
    uint64_t n = 0;

    if (!space)
        return 0;
    for (size_t i = space_search(space, start); i < space->n_spans && space->spans[i].start < end;
         i++)
        n += MIN(space->spans[i].end, end) - MAX(space->spans[i].start, start);
    return n;
}
