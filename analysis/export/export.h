#pragma once

/* Profiles for other tools and for people. docs/analysis.md describes each format. */

#include <stdio.h>

#include "analysis/scan.h"

/* `keys` are none of them per frame, and become the frames before each stack's root, or pprof's
 * labels. A failed write shows in `out`. */
int export_folded(Scan *scan, const KeyList *keys, FILE *out, Error *error);
int export_pprof(Scan *scan, const KeyList *keys, FILE *out, Error *error);
int export_html(Scan *scan, const KeyList *keys, FILE *out, Error *error);

typedef struct ExportedSymbols {
    size_t n_binaries, n_kernels, n_jit_maps;
    char kallsyms[80]; /* the last kernel's, below the folder */
} ExportedSymbols;

/* Writes the notes' symbols as a build-id folder for perf. */
int export_symbols(char *const *paths, SymbolSearch *search, const char *folder,
                   ExportedSymbols *ret, Error *error);
