#include "analysis/export/kernel-list.h"

#include <inttypes.h>

#include "analysis/objects.h"
#include "common/alloc.h"
#include "common/text.h"

void kernel_list_done(KernelList *list) {
    free(list->anchor);
    free(list->boot_id);
    space_unref(list->symbols);
    interner_done(&list->names);
}

static void kernel_list_add_symbol(KernelList *list, const Symbol *symbol, uint64_t start) {
    _cleanup_free_ char *name = text_escape(symbol->name), *module = text_escape(symbol->module);
    _cleanup_free_ char *line = *module ? xasprintf("%s\t[%s]", name, module) : xstrdup(name);
    const char *kept = interner_get(&list->names, interner_add_text(&list->names, line));
    uint32_t versions = 0;

    space_map(&list->symbols, (Span){start, start + symbol->size, .object = (char *)kept},
              &versions);
}

void kernel_list_add(KernelList *list, const SymbolTable *table, const RecordMmap *image,
                     const char *boot_id) {
    if (!list->anchor) {
        list->start = image->offset;
        list->anchor = text_escape(image->path + strlen(KERNEL_PATH));
        list->boot_id = xstrdup(boot_id);
    }
    list->many_boots |= !streq(list->boot_id, boot_id);

    for (size_t i = 0; table && i < table->n_symbols; i++) {
        const Symbol *symbol = &table->symbols[i];
        bool in_image = symbol->start - image->start < image->size;

        /* perf names BPF programs and trampolines from their own records. */
        if (*symbol->name && in_image)
            kernel_list_add_symbol(list, symbol, symbol->start - image->offset + list->start);
        else if (*symbol->name && *symbol->module && !streq(symbol->module, "bpf") &&
                 !list->many_boots)
            kernel_list_add_symbol(list, symbol, symbol->start);
    }
}

static void put_line(Buffer *into, uint64_t address, char type, const char *name) {
    buffer_printf(into, "%016" PRIx64 " %c %s\n", address, type, name);
}

/* A symbol reaches to the next one, so each gap needs a name that claims nothing. */
static void put_gap(Buffer *into, const KernelList *list, uint64_t address, const char *module) {
    buffer_printf(into, "%016" PRIx64 " t unknown+0x%" PRIx64 "%s\n", address,
                  address - list->start, module);
}

void kernel_list_put(const KernelList *list, Buffer *into) {
    const Space *symbols = list->symbols;

    /* Of two names for one address, perf takes the one with fewer underscores before it. */
    put_line(into, list->start, 'T', list->anchor);
    if (!space_overlaps(symbols, list->start, list->start + 2))
        put_gap(into, list, list->start + 1, "");

    for (size_t i = 0; symbols && i < symbols->n_spans; i++) {
        const Span *span = &symbols->spans[i];
        const char *module = strchrnul(span->object, '\t');

        /* Each boot puts the modules elsewhere, and perf would not know whose these are. */
        if (*module && list->many_boots)
            continue;
        put_line(into, span->start, 'T', span->object);
        if (i + 1 == symbols->n_spans || span[1].start != span->end)
            put_gap(into, list, span->end, module);
    }
}
