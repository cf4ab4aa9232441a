#pragma once

/* /proc/kallsyms, reduced to code. It gives no sizes: a function ends where the next begins. */

#include <stdatomic.h>

#include "collectors/binaries/packed-symbols.h"
#include "collectors/binaries/signal-code.h"

/* A BPF program, or a trampoline. */
typedef struct LooseSymbol {
    uint64_t start, end; /* the end is a guess */
    char *name;
} LooseSymbol;

/* All zeros if the kernel hides its addresses. */
typedef struct Kallsyms {
    uint64_t start, end; /* of the image's code */
    const char *anchor;  /* the symbol at `start` */
    PackedSymbols image, modules;
    SignalCode signal_code;
    LooseSymbol *loose;
    size_t n_loose;
} Kallsyms;

/* Takes tens of milliseconds, or ends early once `cancelled` is set. */
void kallsyms_read(Kallsyms *ret, const atomic_bool *cancelled);
void kallsyms_done(Kallsyms *kallsyms);
