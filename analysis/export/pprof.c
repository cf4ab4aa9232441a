/* The Profile message of pprof's profile.proto, gzipped. Every function has one location, and both
 * have the FunctionId plus one as their id. */

#include <zlib.h>

#include "analysis/export/export.h"
#include "analysis/export/stacks.h"
#include "common/alloc.h"
#include "common/io.h"
#include "common/text.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_DEFAULT_TYPE = 14,

    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
};

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
};

/* pprof takes the first mapping for the program. A recording has many, so it gets no name. */
#define MAIN_MAPPING 1

typedef struct Pprof {
    const Scan *scan;
    StackSet set;
    Interner strings;
    U64Map indices;             /* of strings, by TextId */
    U64Map functions, mappings; /* those written */
    Buffer profile;
} Pprof;

static void pprof_done(Pprof *pprof) {
    stack_set_done(&pprof->set);
    interner_done(&pprof->strings);
    u64map_done(&pprof->indices);
    u64map_done(&pprof->functions);
    u64map_done(&pprof->mappings);
    buffer_done(&pprof->profile);
}

static void put_number(Buffer *message, unsigned field, uint64_t value) {
    buffer_put_varint(message, field << 3 | WIRE_NUMBER);
    buffer_put_varint(message, value);
}

static void put_bytes(Buffer *message, unsigned field, const void *data, size_t size) {
    buffer_put_varint(message, field << 3 | WIRE_BYTES);
    buffer_put_varint(message, size);
    buffer_put(message, data, size);
}

/* Leaves `inner` empty. */
static void put_message(Buffer *message, unsigned field, Buffer *inner) {
    put_bytes(message, field, inner->data, inner->size);
    buffer_done(inner);
}

/* Protocol buffers want UTF-8, and pprof prints names as they are. */
static uint32_t pprof_string(Pprof *pprof, const char *text) {
    _cleanup_free_ char *escaped = text_escape(text);

    return interner_add(&pprof->strings, escaped, strlen(escaped));
}

static uint32_t pprof_text(Pprof *pprof, TextId text) {
    uint32_t index = u64map_get(&pprof->indices, text);

    if (!index) {
        index = pprof_string(pprof, namer_text(pprof->scan->namer, text));
        u64map_put(&pprof->indices, text, index);
    }
    return index;
}

static void pprof_put_mapping(Pprof *pprof, uint64_t id, uint32_t file) {
    Buffer mapping = {};

    put_number(&mapping, MAPPING_ID, id);
    put_number(&mapping, MAPPING_FILE, file);
    put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
    put_message(&pprof->profile, PROFILE_MAPPING, &mapping);
}

static uint64_t pprof_mapping(Pprof *pprof, TextId binary) {
    uint64_t id = MAIN_MAPPING + 1 + (uint64_t)binary;

    if (!u64map_get(&pprof->mappings, binary)) {
        u64map_put(&pprof->mappings, binary, true);
        pprof_put_mapping(pprof, id, pprof_text(pprof, binary));
    }
    return id;
}

static uint64_t pprof_location(Pprof *pprof, FunctionId id) {
    const Function *function = namer_function(pprof->scan->namer, id);
    Buffer message = {}, line = {};

    if (u64map_get(&pprof->functions, id))
        return id + 1;
    u64map_put(&pprof->functions, id, true);

    put_number(&message, FUNCTION_ID, id + 1);
    put_number(&message, FUNCTION_NAME, pprof_text(pprof, function->name));
    put_message(&pprof->profile, PROFILE_FUNCTION, &message);

    put_number(&line, LINE_FUNCTION, id + 1);
    put_number(&message, LOCATION_ID, id + 1);
    put_number(&message, LOCATION_MAPPING, pprof_mapping(pprof, function->binary));
    put_message(&message, LOCATION_LINE, &line);
    put_message(&pprof->profile, PROFILE_LOCATION, &message);
    return id + 1;
}

static void pprof_put_labels(Pprof *pprof, Buffer *sample, const TextId *values) {
    for (size_t i = 0; i < pprof->set.keys.count; i++) {
        Buffer label = {};

        if (values[i] == TEXT_UNKNOWN || values[i] == TEXT_NONE)
            continue;
        put_number(&label, LABEL_KEY, pprof_string(pprof, key_name(&pprof->set.keys.keys[i])));
        put_number(&label, LABEL_TEXT, pprof_text(pprof, values[i]));
        put_message(sample, SAMPLE_LABEL, &label);
    }
}

/* Takes the cells of one stack, and returns the next. Each event is a value of its own. */
static const Cell *pprof_put_sample(Pprof *pprof, const Cell *cell, const Cell *end) {
    uint32_t stack = cell->stack;
    StackView view = stack_set_get(&pprof->set, stack);
    Buffer sample = {}, packed = {};

    for (size_t i = 0; i < view.depth; i++)
        buffer_put_varint(&packed, pprof_location(pprof, view.functions[i]));
    put_message(&sample, SAMPLE_LOCATIONS, &packed);

    for (size_t event = 0; event < pprof->scan->n_events; event++)
        if (cell < end && cell->stack == stack && cell->event == event)
            buffer_put_varint(&packed, cell++->weight);
        else if (pprof->scan->events[event].n_samples > 0)
            buffer_put_varint(&packed, 0);
    put_message(&sample, SAMPLE_VALUES, &packed);

    pprof_put_labels(pprof, &sample, view.values);
    put_message(&pprof->profile, PROFILE_SAMPLE, &sample);
    return cell;
}

static void pprof_put_types(Pprof *pprof) {
    const Scan *scan = pprof->scan;
    uint32_t first = 0;

    for (const Event *event = scan->events; event < scan->events + scan->n_events; event++) {
        Buffer type = {};

        if (event->n_samples == 0)
            continue;

        _cleanup_free_ char *title = scan_event_title(scan, event);
        uint32_t name = pprof_string(pprof, title);
        put_number(&type, VALUE_TYPE_NAME, name);
        put_number(&type, VALUE_TYPE_UNIT,
                   pprof_string(pprof, event->nanoseconds ? "nanoseconds" : "count"));
        put_message(&pprof->profile, PROFILE_SAMPLE_TYPE, &type);
        first = first ?: name;
    }
    put_number(&pprof->profile, PROFILE_DEFAULT_TYPE, first);
}

static int write_gzip(const Buffer *plain, FILE *out, Error *error) {
    gzFile file = gzdopen(dup(fileno(out)), "wb");
    size_t written = gzfwrite(plain->data, 1, plain->size, file);

    if (gzclose(file) != Z_OK || written != plain->size)
        return io_write_error(error, negative_errno(), "cannot write the profile");
    return 0;
}

int export_pprof(Scan *scan, const KeyList *keys, FILE *out, Error *error) {
    _cleanup_(pprof_done) Pprof pprof = {.scan = scan};

    int r = stack_set_scan(&pprof.set, scan, keys, error);
    if (r < 0)
        return r;

    pprof_put_mapping(&pprof, MAIN_MAPPING, pprof_string(&pprof, ""));
    pprof_put_types(&pprof);
    if (scan->wall_clock)
        put_number(&pprof.profile, PROFILE_TIME, scan->first_time);
    if (scan->wall_clock || scan->n_files == 1)
        put_number(&pprof.profile, PROFILE_DURATION, scan->last_time - scan->first_time);

    _cleanup_free_ Cell *cells = stack_set_cells(&pprof.set);
    for (const Cell *cell = cells, *end = cells + pprof.set.cells.count; cell < end;)
        cell = pprof_put_sample(&pprof, cell, end);
    for (size_t i = 0; i < pprof.strings.count; i++)
        put_bytes(&pprof.profile, PROFILE_STRING, interner_get(&pprof.strings, i),
                  interner_size(&pprof.strings, i));

    return write_gzip(&pprof.profile, out, error);
}
