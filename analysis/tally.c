#include "analysis/tally.h"

#include "common/alloc.h"
#include "common/text.h"

void tally_done(Tally *tally) {
    free(tally->rows);
    u64map_done(&tally->children);
    u64map_done(&tally->verdicts);
}

void tally_restart(Tally *tally) {
    for (size_t i = 0; i < tally->n_rows; i++) {
        Row *row = &tally->rows[i];

        row->self = row->self_samples = row->total = row->total_samples = 0;
    }
}

const Key *tally_key(const Tally *tally, size_t level) {
    static const Key function = {.kind = KEY_FUNCTION};

    return tally->callers_of ? &function : &tally->keys->keys[level];
}

static RowId tally_add_row(Tally *tally, RowId parent, uint32_t value) {
    if (tally->n_rows == 0)
        (void)ARRAY_APPEND(tally->rows, tally->n_rows);

    RowId id = tally->n_rows;
    Row *row = ARRAY_APPEND(tally->rows, tally->n_rows);
    row->value = value;
    row->next_sibling = TAKE_VALUE(tally->rows[parent].first_child, id);
    u64map_put(&tally->children, tally_child_key(parent, value), id);
    return id;
}

static inline RowId tally_count(Tally *tally, RowId parent, uint32_t value, uint64_t weight,
                                bool self) {
    RowId id = tally_find(tally, parent, value) ?: tally_add_row(tally, parent, value);
    Row *row = &tally->rows[id];

    if (row->stamp != tally->stamp) {
        row->stamp = tally->stamp;
        row->total += weight;
        row->total_samples += !tally->again;
    }
    if (self) {
        row->self += weight;
        row->self_samples += !tally->again;
    }
    return id;
}

/* From `first` on, at least one level depends on the frame. */
static void tally_add_frames(Tally *tally, Sample *sample, RowId top, size_t first) {
    const Key *keys = tally->keys->keys;
    Stack stack = sample_stack(sample);
    uint64_t weight = sample->weight;
    TextId values[KEYS_MAX] = {};

    if (first + 1 == tally->depth && keys[first].kind == KEY_FUNCTION) {
        /* The usual report, where this loop is most of the work. */
        for (size_t i = 0; i < stack.depth; i++)
            tally_count(tally, top, stack.functions[i], weight, i == sample->self);
        return;
    }

    for (size_t level = first; level < tally->depth; level++)
        if (!key_is_per_frame(&keys[level]))
            values[level] = sample_value(sample, &keys[level]);

    for (size_t i = 0; i < stack.depth; i++) {
        FunctionId function = stack.functions[i];
        RowId row = top;

        for (size_t level = first; level < tally->depth && !tally->rows[row].closed; level++) {
            uint32_t value = keys[level].kind == KEY_FUNCTION ? function
                             : keys[level].kind == KEY_BINARY
                                 ? namer_function(tally->namer, function)->binary
                                 : values[level];

            row = tally_count(tally, row, value, weight, i == sample->self);
        }
    }
}

static void tally_add_by_keys(Tally *tally, Sample *sample, RowId row) {
    for (size_t level = 0; level < tally->depth && !tally->rows[row].closed; level++) {
        const Key *key = tally_key(tally, level);

        if (key_is_per_frame(key)) {
            tally_add_frames(tally, sample, row, level);
            return;
        }
        row = tally_count(tally, row, sample_value(sample, key), sample->weight, true);
    }
}

static bool tally_is_target(Tally *tally, FunctionId function) {
    uint64_t verdict = u64map_get(&tally->verdicts, function);

    if (!verdict) {
        verdict =
            1 + pattern_matches(tally->callers_of, namer_function_name(tally->namer, function));
        u64map_put(&tally->verdicts, function, verdict);
    }
    return verdict > 1;
}

/* Callers are those of the outermost call, so a recursion shows who started it. */
static void tally_add_callers(Tally *tally, Sample *sample, RowId root) {
    Stack stack = sample_stack(sample);

    for (size_t at = stack.depth; at-- > 0;) {
        FunctionId function = stack.functions[at];
        if (!tally_is_target(tally, function))
            continue;

        RowId row = tally_find(tally, root, function);
        if (row && tally->rows[row].stamp == tally->stamp)
            continue;

        row = root;
        for (size_t i = at; i < MIN(stack.depth, at + tally->depth); i++)
            row = tally_count(tally, row, stack.functions[i], sample->weight,
                              stack.functions[sample->self] == function);
    }
}

void tally_add(void *userdata, Sample *sample) {
    Tally *tally = userdata;

    tally->stamp++;
    tally->again = sample->again;

    RowId root = tally_count(tally, 0, sample->event, sample->weight, true);
    if (tally->callers_of)
        tally_add_callers(tally, sample, root);
    else
        tally_add_by_keys(tally, sample, root);
}

typedef struct Sorting {
    const Tally *tally;
    KeyKind kind;
    RowOrder order;
} Sorting;

static int compare_rows(const void *left, const void *right, void *userdata) {
    const Sorting *sorting = userdata;
    const Namer *namer = sorting->tally->namer;
    const Row *a = &sorting->tally->rows[*(const RowId *)left];
    const Row *b = &sorting->tally->rows[*(const RowId *)right];
    int by_self = CMP(b->self, a->self), by_total = CMP(b->total, a->total);
    int by_weight = sorting->order == ORDER_SELF ? by_self ?: by_total : by_total ?: by_self;

    if (by_weight != 0 && sorting->kind != KEY_TIME)
        return by_weight;
    if (sorting->kind == KEY_FUNCTION)
        return strcmp(namer_function_name(namer, a->value), namer_function_name(namer, b->value));
    return strverscmp(namer_text(namer, a->value), namer_text(namer, b->value));
}

RowId *tally_children(const Tally *tally, RowId parent, size_t level, RowOrder order,
                      size_t *ret_n) {
    RowId *children = array_reserve(nullptr, 1, sizeof(RowId));
    size_t n = 0;

    for (RowId id = tally->rows[parent].first_child; id; id = tally->rows[id].next_sibling)
        *ARRAY_APPEND(children, n) = id;
    qsort_r(children, n, sizeof(RowId), compare_rows,
            &(Sorting){tally, tally_key(tally, level)->kind, order});
    *ret_n = n;
    return children;
}

json_t *tally_value_to_json(const Tally *tally, size_t level, uint32_t value) {
    const Namer *namer = tally->namer;

    if (tally_key(tally, level)->kind != KEY_FUNCTION)
        return must_allocate(json_pack("{so}", "name", text_to_json(namer_text(namer, value))));

    const Function *function = namer_function(namer, value);
    return must_allocate(
        json_pack("{so so sb}", "name", text_to_json(namer_text(namer, function->name)), "binary",
                  text_to_json(namer_text(namer, function->binary)), "named", function->named));
}
