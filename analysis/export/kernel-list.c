#include "analysis/export/kernel-list.h"

#include <inttypes.h>

#include "analysis/objects.h"
#include "common/alloc.h"
#include "common/text.h"

void kernel_list_done(KernelList *list) {
    free(list->anchor);
    space_unref(list->symbols);
    interner_done(&list->names);
}

void kernel_list_add(KernelList *list, const SymbolTable *table, const RecordMmap *image) {
    uint32_t versions = 0;

    if (!list->anchor) {
        list->start = image->offset;
        list->anchor = text_escape(image->path + strlen(KERNEL_PATH));
    }

    for (size_t i = 0; i < table->n_symbols; i++) {
        const Symbol *symbol = &table->symbols[i];

        if (!*symbol->name || symbol->start - image->start >= image->size)
            continue;

        _cleanup_free_ char *name = text_escape(symbol->name);
        const char *kept = interner_get(&list->names, interner_add_text(&list->names, name));
        uint64_t start = symbol->start - image->offset + list->start;

        space_map(&list->symbols, (Span){start, start + symbol->size, .object = (char *)kept},
                  &versions);
    }
}

static void put_line(Buffer *into, uint64_t address, char type, const char *name) {
    buffer_printf(into, "%016" PRIx64 " %c %s\n", address, type, name);
}

/* A symbol reaches to the next one, so each gap needs a name that claims nothing. */
static void put_gap(Buffer *into, const KernelList *list, uint64_t address) {
    buffer_printf(into, "%016" PRIx64 " t unknown+0x%" PRIx64 "\n", address, address - list->start);
}

void kernel_list_put(const KernelList *list, Buffer *into) {
    const Space *symbols = list->symbols;

    /* Of two names for one address, perf takes the one with fewer underscores before it. */
    put_line(into, list->start, 'T', list->anchor);
    if (!space_overlaps(symbols, list->start, list->start + 2))
        put_gap(into, list, list->start + 1);

    for (size_t i = 0; symbols && i < symbols->n_spans; i++) {
        const Span *span = &symbols->spans[i];

        put_line(into, span->start, 'T', span->object);
        if (i + 1 == symbols->n_spans || span[1].start != span->end)
            put_gap(into, list, span->end);
    }
}
