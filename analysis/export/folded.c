#include <inttypes.h>

#include "analysis/export/export.h"
#include "analysis/export/stacks.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"

typedef struct Folded {
    Namer *namer;
    StackSet set;
    Interner spellings;
    U64Map spelled; /* by FunctionId */
    Buffer path, line;
} Folded;

static void folded_done(Folded *folded) {
    stack_set_done(&folded->set);
    interner_done(&folded->spellings);
    u64map_done(&folded->spelled);
    buffer_done(&folded->path);
    buffer_done(&folded->line);
}

/* The format has no way to quote its separator. */
static const Interned *folded_spell(Folded *folded, FunctionId function) {
    Interned *spelling = u64map_get_pointer(&folded->spelled, function);

    if (!spelling) {
        _cleanup_free_ char *text = text_escape(namer_function_name(folded->namer, function));

        for (char *at = text; (at = strchr(at, ';'));)
            *at = ':';
        uint32_t id = interner_add(&folded->spellings, text, strlen(text));
        spelling = folded->spellings.all[id];
        u64map_put_pointer(&folded->spelled, function, spelling);
    }
    return spelling;
}

static void folded_write_line(Folded *folded, const Cell *cell, FILE *out) {
    Buffer *line = &folded->line;

    stack_set_path(&folded->set, folded->namer, cell->stack, &folded->path);
    line->size = 0;
    for (size_t i = 0; i < folded->path.size / sizeof(FunctionId); i++) {
        const Interned *spelling = folded_spell(folded, ((FunctionId *)folded->path.data)[i]);

        buffer_put(line, spelling->bytes, spelling->size);
        buffer_put_u8(line, ';');
    }
    line->size--;
    buffer_printf(line, " %" PRIu64 "\n", cell->weight);
    fwrite(line->data, 1, line->size, out);
}

/* --event also takes the events that add modifiers to its name. */
static bool event_is_named(const Scan *scan, size_t index) {
    const Event *event = &scan->events[index];

    return event->n_samples > 0 &&
           streq(namer_text(scan->namer, event->name), scan->selection->event ?: "");
}

/* The format has room for one event. */
static uint32_t choose_event(const Scan *scan) {
    uint32_t chosen = 0;

    while (scan->events[chosen].n_samples == 0)
        chosen++;
    for (size_t i = chosen + 1; i < scan->n_events; i++)
        if (event_is_named(scan, i) && !event_is_named(scan, chosen))
            chosen = i;

    for (size_t i = 0; i < scan->n_events; i++)
        if (i != chosen && scan->events[i].n_samples > 0) {
            _cleanup_free_ char *title = scan_event_title(scan, &scan->events[chosen]);
            _cleanup_free_ char *other = scan_event_title(scan, &scan->events[i]);

            log_info(
                "these are the stacks of %s; --event and --recording choose another, such as %s",
                title, other);
            break;
        }
    return chosen;
}

int export_folded(Scan *scan, const KeyList *keys, FILE *out, Error *error) {
    _cleanup_(folded_done) Folded folded = {.namer = scan->namer};

    int r = stack_set_scan(&folded.set, scan, keys, error);
    if (r < 0)
        return r;

    _cleanup_free_ Cell *cells = stack_set_cells(&folded.set);
    uint32_t event = choose_event(scan);
    for (size_t i = 0; i < folded.set.cells.count; i++)
        if (cells[i].event == event)
            folded_write_line(&folded, &cells[i], out);
    return 0;
}
