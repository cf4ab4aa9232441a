#pragma once

/* The things that one file's mappings hold, and the function at each place in them. */

#include "analysis/namer.h"
#include "analysis/space.h"
#include "common/perfdata/header.h"
#include "common/perfdata/record.h"
#include "common/perfdata/symbols.h"

/* In the kernel's mapping, the name of a symbol follows. */
#define KERNEL_PATH "[kernel.kallsyms]"

typedef enum ObjectKind {
    OBJECT_BINARY,
    OBJECT_ANONYMOUS,
    OBJECT_KERNEL,
    OBJECT_MODULE,
    OBJECT_KSYMBOL,
} ObjectKind;

typedef struct Object {
    ObjectKind kind;
    BuildId build_id;
    const char *path; /* or the name of a ksymbol */
    TextId binary;
    const SymbolTable *recorded; /* from the notes, or nullptr */

    /* FunctionIds. Every process that maps the object shares what was looked up for any. */
    U64Map by_offset, by_symbol;
} Object;

typedef struct Objects {
    Namer *namer;
    SymbolIndex *symbols;
    const SymbolTable *kernel_symbols;
    uint64_t kernel_settled; /* no kernel symbol changes after this time */
    U64Map jit_symbols;      /* by pid */
    U64Map functions;        /* by kernel or JIT Symbol */

    Interner paths;
    U64Map header_ids; /* by path */
    Interner keys;
    Object **all; /* by key */
} Objects;

/* Borrows the header. Damaged notes cost only their own names. */
void objects_init(Objects *objects, Namer *namer, const PerfHeader *header, const Buffer *notes);
void objects_done(Objects *objects);

/* For an MMAP, MMAP2 or KSYMBOL record. */
Object *objects_get(Objects *objects, const Record *record, bool kernel);

/* `span` holds the address, or is nullptr. `ret_lasts` tells whether the answer holds for as long
 * as the span does. */
FunctionId objects_name_user(Objects *objects, const Span *span, uint64_t address,
                             const Record *sample, bool *ret_lasts);
FunctionId objects_name_kernel(Objects *objects, const Span *span, uint64_t address,
                               const Record *sample, bool *ret_lasts);
