#pragma once

/* Gathers the sampled symbols of one kernel build, from any number of boots, as a kallsyms for
 * perf. */

#include "analysis/interner.h"
#include "analysis/space.h"
#include "common/perfdata/record.h"
#include "common/perfdata/symbols.h"

typedef struct KernelList {
    BuildId build_id;
    uint64_t start; /* of the image, in the first boot */
    char *anchor;   /* the symbol at `start` */
    char *boot_id;
    bool many_boots;
    Space *symbols; /* each object is the end of a line: "NAME" or "NAME\t[MODULE]" */
    Interner names;
} KernelList;

void kernel_list_done(KernelList *list);

/* `image` is the kernel's mapping in the file that the table comes from. */
void kernel_list_add(KernelList *list, const SymbolTable *table, const RecordMmap *image,
                     const char *boot_id);
void kernel_list_put(const KernelList *list, Buffer *into);
