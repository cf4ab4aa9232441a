#pragma once

/* The perf map files of the processes whose anonymous code was sampled lately. */

#include "collectors/binaries/binary.h"
#include "collectors/binaries/errand.h"
#include "collectors/binaries/jit-index.h"

typedef struct JitMaps JitMaps;

/* What one window wants from one program's map. */
typedef struct JitWanted {
    uint64_t image;
    BinaryUse use;
    uint64_t named_until; /* samples up to this time may have been given their names */
    JitSpan *spans;
    size_t n_spans;
    SymbolList symbols;
} JitWanted;

void jit_wanted_done(JitWanted *wanted);

JitMaps *jit_maps_new(Errands *errands);
void jit_maps_free(JitMaps *maps);
void jit_maps_trim(JitMaps *maps, uint64_t now);

/* Reads what the map has gained, turns the spans that it covers into symbols, and keeps the rest.
 * It makes sure that those do not get the names of an earlier program of that pid. */
void jit_maps_pick(JitMaps *maps, JitWanted *wanted);
