#include "analysis/export/stacks.h"

#include "common/alloc.h"
#include "common/clock.h"

#define SLICE_WIDTH_MIN (10 * NSEC_PER_MSEC)

void stack_set_done(StackSet *set) {
    interner_done(&set->stacks);
    u64map_done(&set->cells);
    buffer_done(&set->scratch);
}

/* A key keeps only the low bits of a slice's number, which the first slice completes. So it stays
 * right when an earlier sample arrives. */
static uint64_t cell_key(uint32_t stack, uint32_t event, uint64_t slice) {
    return (uint64_t)stack << 32 | (event * SLICES_MAX + slice % SLICES_MAX);
}

static Cell cell_of(const StackSet *set, const U64Entry *entry) {
    return (Cell){
        .stack = entry->key >> 32,
        .event = (uint32_t)entry->key / SLICES_MAX,
        .slice = (entry->key - set->first_slice) % SLICES_MAX,
        .weight = entry->value,
    };
}

static void cells_add(U64Map *cells, uint64_t key, uint64_t weight) {
    uint64_t sum = u64map_get(cells, key) + weight;

    if (sum > 0)
        u64map_put(cells, key, sum);
}

static void stack_set_widen(StackSet *set) {
    U64Map merged = {};

    U64MAP_FOREACH(entry, &set->cells) {
        Cell cell = cell_of(set, entry);

        cells_add(&merged, cell_key(cell.stack, cell.event, (set->first_slice + cell.slice) / 2),
                  cell.weight);
    }
    u64map_done(&set->cells);
    set->cells = merged;
    set->slice_width *= 2;
    set->first_slice /= 2;
    set->last_slice /= 2;
}

static uint64_t stack_set_slice(StackSet *set, uint64_t time) {
    if (!set->slice_width) {
        set->slice_width = SLICE_WIDTH_MIN;
        set->first_slice = set->last_slice = time / set->slice_width;
    }

    for (;; stack_set_widen(set)) {
        uint64_t slice = time / set->slice_width;
        uint64_t first = MIN(set->first_slice, slice), last = MAX(set->last_slice, slice);

        if (last - first < SLICES_MAX) {
            set->first_slice = first;
            set->last_slice = last;
            return slice;
        }
    }
}

static void stack_set_spread(StackSet *set, uint32_t stack, const Sample *wait) {
    uint64_t end = wait->time + wait->weight;

    /* The slices get their width first, which bounds how many there are. */
    stack_set_slice(set, wait->time);
    stack_set_slice(set, end - 1);

    for (uint64_t time = wait->time, part; time < end; time += part) {
        part = MIN(end - time, set->slice_width - time % set->slice_width);
        cells_add(&set->cells, cell_key(stack, wait->event, time / set->slice_width), part);
    }
}

static void stack_set_add(void *userdata, Sample *sample) {
    StackSet *set = userdata;
    Stack stack = sample_stack(sample);

    set->scratch.size = 0;
    for (size_t i = 0; i < set->keys.count; i++)
        buffer_put_u32(&set->scratch, sample_value(sample, &set->keys.keys[i]));
    buffer_put(&set->scratch, stack.functions, stack.depth * sizeof(FunctionId));

    uint32_t id = interner_add(&set->stacks, set->scratch.data, set->scratch.size);
    if (set->timeline && sample->lasts) {
        stack_set_spread(set, id, sample);
        return;
    }

    uint64_t slice = set->timeline ? stack_set_slice(set, sample->time) : 0;
    cells_add(&set->cells, cell_key(id, sample->event, slice), sample->weight);
}

int stack_set_scan(StackSet *set, Scan *scan, const KeyList *keys, Error *error) {
    for (const Key *key = keys->keys; key < keys->keys + keys->count; key++)
        if (key->kind != KEY_STATE)
            set->keys.keys[set->keys.count++] = *key;
    set->keys.keys[set->keys.count++] = (Key){.kind = KEY_STATE};

    int r = scan_run(scan, &(ScanVisitor){set->visit_source, stack_set_add, set, keys}, error);
    return r < 0 ? r : scan_require_samples(scan, error);
}

StackView stack_set_get(const StackSet *set, uint32_t stack) {
    const uint32_t *words = interner_get(&set->stacks, stack);
    size_t n = interner_size(&set->stacks, stack) / sizeof(uint32_t);

    return (StackView){words, words + set->keys.count, n - set->keys.count};
}

static int compare_cells(const void *left, const void *right) {
    const Cell *a = left, *b = right;

    return CMP(a->stack, b->stack) ?: CMP(a->event, b->event) ?: CMP(a->slice, b->slice);
}

Cell *stack_set_cells(const StackSet *set) {
    Cell *cells = NEW(Cell, set->cells.count), *next = cells;

    U64MAP_FOREACH(entry, &set->cells)
        *next++ = cell_of(set, entry);
    qsort(cells, set->cells.count, sizeof(Cell), compare_cells);
    return cells;
}

static void put_mark(Buffer *path, Namer *namer, TextId name) {
    buffer_put_u32(path, namer_add_unnamed(namer, FUNCTION_MARK, TEXT_NONE, name));
}

void stack_set_path(const StackSet *set, Namer *namer, uint32_t stack, Buffer *path) {
    StackView view = stack_set_get(set, stack);
    size_t n_roots = set->keys.count - 1;
    TextId state = view.values[n_roots];

    path->size = 0;
    for (size_t i = 0; i < n_roots; i++)
        put_mark(path, namer, view.values[i]);
    for (size_t i = view.depth; i-- > 0;)
        buffer_put_u32(path, view.functions[i]);
    if (state != TEXT_RUNNING)
        put_mark(
            path, namer,
            namer_add_text(namer, state == TEXT_SLEEPING ? "[sleeping]" : "[waiting for a CPU]"));
}
