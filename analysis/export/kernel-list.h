#pragma once

/* Gathers the sampled symbols of one kernel build, from any number of boots, as a kallsyms for
 * perf. Modules are not in it. */

#include "analysis/interner.h"
#include "analysis/space.h"
#include "common/perfdata/record.h"
#include "common/perfdata/symbols.h"

typedef struct KernelList {
    BuildId build_id;
    uint64_t start; /* of the image, in the first boot */
    char *anchor;   /* the symbol at `start` */
    Space *symbols; /* each object is a name */
    Interner names;
} KernelList;

void kernel_list_done(KernelList *list);

/* `image` is the kernel's mapping in the file that the table comes from. */
void kernel_list_add(KernelList *list, const SymbolTable *table, const RecordMmap *image);
void kernel_list_put(const KernelList *list, Buffer *into);
