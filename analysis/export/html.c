/* The page is its three static parts and two data blocks: `facts`, a JSON object, and `profile`,
 * which is mostly long arrays of numbers. page.js does all of the drawing. */

#include <inttypes.h>

#include "analysis/export/export.h"
#include "analysis/export/stacks.h"
#include "analysis/topdown.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/perfdata/notes.h"
#include "common/text.h"

/* The page lists no more than this many hosts or remarks. */
#define LISTED_MAX 200

static const char style[] = {
#embed "page.css" suffix(, 0)
};
static const char body[] = {
#embed "page.html" suffix(, 0)
};
static const char script[] = {
#embed "page.js" suffix(, 0)
};

typedef struct Page {
    StackSet set; /* first */
    Scan *scan;
    json_t *hosts, *counters, *remarks; /* objects */
    TopdownSummary *topdown;

    /* The stacks as a tree, in which node 0 is the root and a parent precedes its children. */
    U64Map nodes;  /* by parent and function */
    U64Map frames; /* by FunctionId: the index in `frame_list`, plus one */
    json_t *frame_list;
} Page;

static void page_done(Page *page) {
    stack_set_done(&page->set);
    json_decref(page->hosts);
    json_decref(page->counters);
    json_decref(page->remarks);
    json_decref(page->frame_list);
    topdown_summary_free(page->topdown);
    u64map_done(&page->nodes);
    u64map_done(&page->frames);
}

static void page_add_host(Page *page, const Source *source) {
    _cleanup_free_ char *name = text_escape(namer_text(source->namer, source->host));

    if (json_object_size(page->hosts) >= LISTED_MAX || json_object_get(page->hosts, name))
        return;

    json_t *host = host_info_to_json(&source->header->host);
    static const char *const unshown[] = {"topology", "caches", "pmus", "machine_id", "boot_id"};
    for (size_t i = 0; i < ELEMENTSOF(unshown); i++)
        json_object_del(host, unshown[i]);

    const json_t *identity = source->origins.n_later == 0 ? source->origins.first : nullptr;
    json_object_set(host, "labels", json_object_get(identity, "labels") ?: json_null());
    json_object_set_new(page->hosts, name, host);
}

static void page_add_remark(Page *page, const Note *note) {
    _cleanup_json_ json_t *remark = note_to_json(note);
    const char *message = json_string_value(json_object_get(remark, "message"));

    if (message && json_object_size(page->remarks) < LISTED_MAX)
        json_object_set_new(page->remarks, message, json_true());
}

static void page_visit_source(void *set, Source *source) {
    Page *page = set;
    Error error;
    Note note;

    page_add_host(page, source);
    for (size_t offset = 0; note_next(source->notes, &offset, &note) > 0;)
        if (note.type == NOTE_COUNTERS)
            note_sum_counters(&note, page->counters);
        else if (note.type == NOTE_REMARK)
            page_add_remark(page, &note);
    if (topdown_summary_add(page->topdown, source->header, source->notes, &error) < 0)
        log_warning("'%s': %s", source->path, error.message);
}

/* Only a '<' can end a script element, or start a comment in it. In JSON it occurs only in strings,
 * where it has another spelling. */
static int write_script_text(const char *text, size_t size, void *out) {
    for (size_t i = 0; i < size; i++)
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            putc(text[i], out);
    return 0;
}

static void write_json(const json_t *value, FILE *out) {
    json_dump_callback(value, write_script_text, out, JSON_COMPACT);
}

static void page_write_facts(const Page *page, FILE *out) {
    const Scan *scan = page->scan;
    _cleanup_json_ json_t *facts = scan_to_json(scan);
    json_t *events = json_array();

    for (size_t i = 0; i < scan->n_events; i++)
        json_array_append_new(events, scan_event_to_json(scan, &scan->events[i]));

    double width = (double)page->set.slice_width / NSEC_PER_MSEC;
    json_object_update_new(
        facts, json_pack("{so sO sO sO so s{sf sf sI}}", "events", events, "host_list", page->hosts,
                         "counters", page->counters, "remarks", page->remarks, "topdown",
                         topdown_summary_to_json(page->topdown), "slices", "start_ms",
                         (double)page->set.first_slice * width, "width_ms", width, "count",
                         (json_int_t)(page->set.last_slice - page->set.first_slice) + 1));
    write_json(facts, out);
}

static json_t *page_text(const Page *page, TextId text) {
    _cleanup_free_ char *escaped = text_escape(namer_text(page->scan->namer, text));

    return text_to_json(escaped);
}

static uint64_t page_frame(Page *page, FunctionId id) {
    static const char *const kinds[] = {"user", "kernel", "jit", "mark"};

    if (!u64map_get(&page->frames, id)) {
        const Function *function = namer_function(page->scan->namer, id);

        json_array_append_new(page->frame_list,
                              json_pack("[o o s b]", page_text(page, function->name),
                                        page_text(page, function->binary), kinds[function->kind],
                                        function->named));
        u64map_put(&page->frames, id, json_array_size(page->frame_list));
    }
    return u64map_get(&page->frames, id) - 1;
}

/* Writes the parent and frame of each node that the path adds, and returns its last node. */
static uint32_t page_write_path(Page *page, const Buffer *path, FILE *out) {
    uint64_t node = 0;

    for (size_t i = 0; i < path->size / sizeof(FunctionId); i++) {
        FunctionId function = ((const FunctionId *)path->data)[i];
        uint64_t parent = node, key = parent << 32 | function;

        if ((node = u64map_get(&page->nodes, key)))
            continue;
        node = page->nodes.count + 1;
        u64map_put(&page->nodes, key, node);
        fprintf(out, ",%" PRIu64 ",%" PRIu64, parent, page_frame(page, function));
    }
    return node;
}

/* A thread that waits all the time weighs the same in every slice. */
static size_t cells_count_run(const Cell *cells, size_t n) {
    size_t run = 1;

    while (run < n && cells[run].stack == cells->stack && cells[run].event == cells->event &&
           cells[run].slice == cells->slice + run && cells[run].weight == cells->weight)
        run++;
    return run;
}

static void page_write_profile(Page *page, FILE *out) {
    const StackSet *set = &page->set;
    _cleanup_free_ uint32_t *leaves = NEW(uint32_t, set->stacks.count);
    _cleanup_free_ Cell *cells = stack_set_cells(set);
    _cleanup_(buffer_done) Buffer path = {};

    fputs("{\"nodes\":[-1,-1", out);
    for (size_t i = 0; i < set->stacks.count; i++) {
        stack_set_path(set, page->scan->namer, i, &path);
        leaves[i] = page_write_path(page, &path, out);
    }

    fputs("],\n\"cells\":[", out);
    for (size_t i = 0, run; i < set->cells.count; i += run) {
        run = cells_count_run(cells + i, set->cells.count - i);
        fprintf(out, "%s%" PRIu32 ",%" PRIu32 ",%zu,%" PRIu32 ",%" PRIu64, i > 0 ? "," : "",
                cells[i].event, cells[i].slice, run, leaves[cells[i].stack], cells[i].weight);
    }

    fputs("],\n\"frames\":", out);
    write_json(page->frame_list, out);
    fputs("}", out);
}

int export_html(Scan *scan, const KeyList *keys, FILE *out, Error *error) {
    _cleanup_(page_done) Page page = {
        .set = {.timeline = true, .visit_source = page_visit_source},
        .scan = scan,
        .hosts = json_object(),
        .counters = json_object(),
        .remarks = json_object(),
        .frame_list = json_array(),
        .topdown = topdown_summary_new(&(TopdownOptions){
            .since_wall = scan->selection->since_wall, .until_wall = scan->selection->until_wall}),
    };

    int r = stack_set_scan(&page.set, scan, keys, error);
    if (r < 0)
        return r;

    fprintf(out, "<!DOCTYPE html>\n<html lang=\"en\">\n%s<style>\n%s</style>\n", body, style);
    fputs("<script id=\"facts\" type=\"application/json\">", out);
    page_write_facts(&page, out);
    fputs("</script>\n<script id=\"profile\" type=\"application/json\">", out);
    page_write_profile(&page, out);
    fprintf(out, "</script>\n<script>\n%s</script>\n</html>\n", script);
    return 0;
}
