#include "collectors/binaries/symbol-picker.h"

#include "collectors/binaries/binary-private.h"
#include "collectors/binaries/jit-maps.h"
#include "common/alloc.h"

/* Addresses of one program that wait for a line in its map. */
#define JIT_SPANS_MAX (64 * KIB)

/* After this many without a sample, they wait for the window's end. */
#define JIT_IDLE_PUTS_MAX 5

typedef struct PickedBinary {
    U64Map offsets; /* not yet looked up */
    Binary *binary; /* to look them up in; nullptr while there are none */
    SymbolList symbols;
    bool described;
} PickedBinary;

typedef struct PickedJit {
    JitWanted wanted;
    U64Map spans;          /* by address, counted from 1 */
    unsigned idle_puts;    /* since its last sample */
    bool visited, sampled; /* ever; since its map was last read */
} PickedJit;

struct SymbolPicker {
    BinarySet *set;
    KernelCode *kernel;

    U64Map binaries;         /* by the serial of their contents */
    U64Map jits;             /* by image */
    U64Map kernel_addresses; /* in the image, and not yet looked up */
    SymbolList kernel_symbols;
    bool jit_waits;
};

SymbolPicker *symbol_picker_new(BinarySet *binaries, KernelCode *kernel) {
    SymbolPicker *picker = NEW(SymbolPicker, 1);

    picker->set = binaries;
    picker->kernel = kernel;
    return picker;
}

static void picked_binary_clear(PickedBinary *picked) {
    u64map_done(&picked->offsets);
    binary_unref(TAKE_PTR(picked->binary));
}

void symbol_picker_free(SymbolPicker *picker) {
    if (!picker)
        return;

    U64MAP_FOREACH(entry, &picker->binaries) {
        PickedBinary *picked = entry->pointer;

        picked_binary_clear(picked);
        symbol_list_done(&picked->symbols);
        free(picked);
    }
    U64MAP_FOREACH(entry, &picker->jits) {
        PickedJit *picked = entry->pointer;

        jit_wanted_done(&picked->wanted);
        u64map_done(&picked->spans);
        free(picked);
    }
    u64map_done(&picker->binaries);
    u64map_done(&picker->jits);
    u64map_done(&picker->kernel_addresses);
    symbol_list_done(&picker->kernel_symbols);
    free(picker);
}

static void *entry_need(U64Map *map, uint64_t key, size_t size) {
    void *entry = u64map_get_pointer(map, key);

    if (!entry)
        u64map_put_pointer(map, key, entry = xcalloc(1, size));
    return entry;
}

/* Returns whether the cache knew the offset. */
static bool picked_binary_take(PickedBinary *picked, uint64_t offset) {
    Symbol symbol;

    if (!symbol_cache_find(&picked->binary->identified->contents->symbols, offset, &symbol))
        return false;
    if (symbol.name)
        symbol_list_add(&picked->symbols, &symbol);
    return true;
}

void symbol_picker_add(SymbolPicker *picker, Binary *identified, uint64_t offset) {
    const BinaryFile *file = identified->identified;

    if (file->contents->heading.n_segments == 0)
        return;

    /* Of several files with these contents, one that can be read is the one to ask. */
    PickedBinary *picked = entry_need(&picker->binaries, file->contents->serial, sizeof(*picked));
    if (!picked->binary ||
        (picked->binary != identified && file->state == FILE_READABLE && file->file.handle >= 0))
        binary_unref(TAKE_VALUE(picked->binary, binary_ref(identified)));
    if (picked_binary_take(picked, offset))
        return;

    u64map_put(&picked->offsets, offset, true);
    if (file->contents->hasty_look_ups > 0) {
        file->contents->hasty_look_ups--;
        binary_look_up(identified, &offset, 1);
    }
}

static void picked_binary_put(PickedBinary *picked, Buffer *notes) {
    _cleanup_free_ uint64_t *missing = nullptr;
    const BinaryFile *file = picked->binary->identified;
    size_t n = 0;

    U64MAP_FOREACH(entry, &picked->offsets)
        if (!picked_binary_take(picked, entry->key))
            *ARRAY_APPEND(missing, n) = entry->key;
    if (n > 0)
        binary_look_up(picked->binary, missing, n);

    /* What a passing failure left open waits for the next turn. */
    u64map_done(&picked->offsets);
    for (size_t i = 0; i < n; i++)
        if (!picked_binary_take(picked, missing[i]) && file->state == FILE_READABLE)
            u64map_put(&picked->offsets, missing[i], true);

    /* Even with no symbols, the segments let a debug file name the code later. */
    if (picked->symbols.seen.count == 0 && !TAKE_VALUE(picked->described, true))
        symbol_table_put(notes, &file->contents->heading);
    symbol_list_put(&picked->symbols, &file->contents->heading, notes);
    if (picked->offsets.count == 0)
        picked_binary_clear(picked);
}

void symbol_picker_add_kernel(SymbolPicker *picker, uint64_t address, uint64_t time) {
    const KernelRegion *image = kernel_code_image(picker->kernel);
    Symbol symbol;

    if (image->start <= address && address < image->end) {
        u64map_put(&picker->kernel_addresses, address, true);
        return;
    }

    /* Other code comes and goes, and what has gone may have left its name in the file. */
    if (!kernel_code_symbol(picker->kernel, address, time, &symbol))
        symbol = (Symbol){.start = address, .size = 1, .since = time, .name = ""};
    if (image->start && address < UINT64_MAX)
        symbol_list_add(&picker->kernel_symbols, &symbol);
}

static void picker_look_up_kernel(SymbolPicker *picker) {
    _cleanup_free_ uint64_t *addresses = NEW(uint64_t, picker->kernel_addresses.count);
    Symbol symbol = {};
    size_t n = 0;

    U64MAP_FOREACH(entry, &picker->kernel_addresses)
        addresses[n++] = entry->key;
    u64map_done(&picker->kernel_addresses);

    qsort(addresses, n, sizeof(*addresses), u64_compare);
    for (size_t i = 0; i < n; i++)
        if (addresses[i] - symbol.start >= symbol.size &&
            kernel_code_symbol(picker->kernel, addresses[i], 0, &symbol))
            symbol_list_add(&picker->kernel_symbols, &symbol);
}

static void picker_put_kernel(SymbolPicker *picker, Buffer *notes) {
    if (picker->kernel_symbols.n_symbols > 0)
        symbol_list_put(&picker->kernel_symbols,
                        &(SymbolTable){.scope = SYMBOLS_KERNEL,
                                       .build_id = kernel_code_image(picker->kernel)->build_id},
                        notes);
}

void symbol_picker_expect_jit(SymbolPicker *picker, uint64_t image, const BinaryUse *use) {
    PickedJit *picked = entry_need(&picker->jits, image, sizeof(*picked));

    if (!picked->wanted.use.pid || use->mapped_wall < picked->wanted.use.mapped_wall)
        picked->wanted.use = *use;
    picked->wanted.image = image;
}

static void picked_jit_pick(PickedJit *picked, JitMaps *maps) {
    JitWanted *wanted = &picked->wanted;
    size_t n_spans = wanted->n_spans;

    picked->visited = true;
    picked->sampled = false;
    jit_maps_pick(maps, wanted);
    if (wanted->n_spans == n_spans)
        return;

    u64map_done(&picked->spans);
    for (size_t i = 0; i < wanted->n_spans; i++)
        u64map_put(&picked->spans, wanted->spans[i].address, i + 1);
}

void symbol_picker_add_jit(SymbolPicker *picker, pid_t pid, uint64_t image, uint64_t address,
                           uint64_t time) {
    PickedJit *picked = entry_need(&picker->jits, image, sizeof(*picked));
    JitWanted *wanted = &picked->wanted;

    if (!wanted->use.pid)
        symbol_picker_expect_jit(
            picker, image,
            &(BinaryUse){.pid = pid, .mapped_wall = clock_wall() - (clock_now() - time)});

    picked->idle_puts = 0;
    picked->sampled = picker->jit_waits = true;
    uint64_t known = u64map_get(&picked->spans, address);
    if (known)
        wanted->spans[known - 1].last = MAX(wanted->spans[known - 1].last, time);
    else if (wanted->n_spans < JIT_SPANS_MAX && address < UINT64_MAX) {
        *ARRAY_APPEND(wanted->spans, wanted->n_spans) = (JitSpan){address, time, time};
        u64map_put(&picked->spans, address, wanted->n_spans);
    }

    /* The first look cannot wait: the process may be about to end. */
    if (!picked->visited)
        picked_jit_pick(picked, picker->set->jit);
}

bool symbol_picker_has_jit(const SymbolPicker *picker) {
    return picker->jit_waits;
}

void symbol_picker_put_changing(SymbolPicker *picker, Buffer *notes) {
    U64MAP_FOREACH(entry, &picker->jits) {
        PickedJit *picked = entry->pointer;
        JitWanted *wanted = &picked->wanted;

        if (picked->sampled)
            picked_jit_pick(picked, picker->set->jit);
        symbol_list_put(&wanted->symbols,
                        &(SymbolTable){.scope = SYMBOLS_JIT, .pid = wanted->use.pid}, notes);
    }
    picker->jit_waits = false;
    picker_put_kernel(picker, notes);
}

void symbol_picker_put(SymbolPicker *picker, bool last, Buffer *notes) {
    U64MAP_FOREACH(entry, &picker->binaries)
        if (((PickedBinary *)entry->pointer)->binary)
            picked_binary_put(entry->pointer, notes);

    U64MAP_FOREACH(entry, &picker->jits) {
        PickedJit *picked = entry->pointer;

        if (picked->wanted.n_spans > 0 && (last || picked->idle_puts++ < JIT_IDLE_PUTS_MAX))
            picked_jit_pick(picked, picker->set->jit);
    }

    picker_look_up_kernel(picker);
    symbol_picker_put_changing(picker, notes);
}
