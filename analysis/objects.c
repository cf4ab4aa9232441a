#include "analysis/objects.h"

#include "analysis/symbol-search.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/path-names.h"

static void objects_load_symbols(Objects *objects, const Buffer *notes) {
    objects->symbols = symbol_index_new();
    symbol_index_add_notes(objects->symbols, notes);

    for (const SymbolTable *table = nullptr; (table = symbol_index_next(objects->symbols, table));)
        if (table->scope == SYMBOLS_JIT && symbol_table_has_names(table))
            u64map_put_pointer(&objects->jit_symbols, table->pid, (void *)table);

    const SymbolTable *kernel = objects->kernel_symbols = symbol_index_kernel(objects->symbols);
    for (size_t i = 0; kernel && i < kernel->n_symbols; i++)
        objects->kernel_settled = MAX(objects->kernel_settled, kernel->symbols[i].since);
}

/* A path that the header lists with two ids could be either, so it gets none. */
static void objects_load_ids(Objects *objects, const PerfHeader *header) {
    static BuildId none;

    for (size_t i = 0; i < header->n_binaries; i++) {
        BuildId *id = &header->binaries[i].build_id;
        uint32_t path = interner_add_text(&objects->paths, header->binaries[i].path);
        const BuildId *earlier = u64map_get_pointer(&objects->header_ids, path);

        u64map_put_pointer(&objects->header_ids, path,
                           !earlier || build_id_equal(earlier, id) ? id : &none);
    }
}

void objects_init(Objects *objects, Namer *namer, const PerfHeader *header, const Buffer *notes) {
    *objects = (Objects){.namer = namer};
    objects_load_symbols(objects, notes);
    objects_load_ids(objects, header);
}

void objects_done(Objects *objects) {
    for (size_t i = 0; i < objects->keys.count; i++) {
        u64map_done(&objects->all[i]->by_offset);
        u64map_done(&objects->all[i]->by_symbol);
        free(objects->all[i]);
    }
    free(objects->all);
    interner_done(&objects->keys);
    interner_done(&objects->paths);
    u64map_done(&objects->header_ids);
    u64map_done(&objects->jit_symbols);
    u64map_done(&objects->functions);
    symbol_index_free(objects->symbols);
}

static ObjectKind mapping_kind(const char *path, bool kernel) {
    static const char *const anonymous[] = {
        "//anon", "[heap]", "[stack", "[anon", "/dev/zero", "/anon_hugepage", "/SYSV",
    };

    if (kernel)
        return startswith(path, KERNEL_PATH) ? OBJECT_KERNEL : OBJECT_MODULE;
    for (size_t i = 0; i < ELEMENTSOF(anonymous); i++)
        if (startswith(path, anonymous[i]))
            return OBJECT_ANONYMOUS;
    return OBJECT_BINARY;
}

/* A module is "[NAME]" however the file spells it, as in kallsyms. */
static char *module_label(const char *path) {
    const char *name = startswith(basename(path), "[") ?: basename(path);
    char *label = xasprintf("[%.*s]", (int)strcspn(name, ".]"), name);

    for (char *dash; (dash = strchr(label, '-'));)
        *dash = '_';
    return label;
}

static char *object_label(const Object *object) {
    const char *name = basename(object->path);

    switch (object->kind) {
    case OBJECT_ANONYMOUS:
        return xstrdup("[anonymous]");
    case OBJECT_KERNEL:
        return xstrdup("[kernel]");
    case OBJECT_MODULE:
        return module_label(object->path);
    case OBJECT_KSYMBOL:
        return xstrdup(startswith(object->path, "bpf_") ? "[bpf]" : "[kernel]");
    default:
        return xstrndup(name,
                        strlen(name) - (endswith(name, " (deleted)") ? strlen(" (deleted)") : 0));
    }
}

static BuildId objects_listed_id(Objects *objects, const char *path) {
    const BuildId *id =
        u64map_get_pointer(&objects->header_ids, interner_add_text(&objects->paths, path));

    return id ? *id : (BuildId){};
}

Object *objects_get(Objects *objects, const Record *record, bool kernel) {
    bool ksymbol = record->type == PERF_RECORD_KSYMBOL;
    const char *path = ksymbol ? record->ksymbol.name : record->mmap.path;
    struct {
        uint32_t path;
        uint8_t kind;
        BuildId build_id;
    } __attribute__((packed)) key = {
        .path = interner_add_text(&objects->paths, path),
        .kind = ksymbol ? OBJECT_KSYMBOL : mapping_kind(path, kernel),
    };

    if (!ksymbol && record->mmap.build_id.size > 0)
        key.build_id = record->mmap.build_id;
    else
        key.build_id = objects_listed_id(objects, key.kind == OBJECT_KERNEL ? KERNEL_PATH : path);

    /* A kernel that hid its addresses cannot be lined up with any list of its symbols. */
    if (key.kind == OBJECT_KERNEL && !record->mmap.offset)
        key.build_id = (BuildId){};

    size_t n = objects->keys.count;
    uint32_t index = interner_add(&objects->keys, &key, sizeof(key));
    if (index < n)
        return objects->all[index];

    Object *object = *ARRAY_APPEND(objects->all, n) = NEW(Object, 1);
    object->kind = key.kind;
    object->build_id = key.build_id;
    object->path = path_names_plain(interner_get(&objects->paths, key.path));
    if (object->kind == OBJECT_BINARY && object->build_id.size > 0)
        object->recorded = symbol_index_binary(objects->symbols, &object->build_id);

    _cleanup_free_ char *label = object_label(object);
    object->binary = namer_add_text(objects->namer, label);
    return object;
}

static FunctionId objects_name_found(Objects *objects, FunctionKind kind, const Object *object,
                                     FoundFunction found) {
    if (*found.name)
        return namer_add_function(objects->namer, kind, object->binary, found.name);
    return namer_add_offset(objects->namer, kind, object->binary, &object->build_id, found.start);
}

static void objects_check_build_id(Objects *objects, const Object *object) {
    Namer *namer = objects->namer;

    if (object->build_id.size == 0 && *object->path == '/' && namer->search &&
        !TAKE_VALUE(namer->lacked_build_id, true))
        log_warning("no build id was recorded for '%s', so it and others like it have no names; "
                    "link with --build-id and give perf --buildid-mmap, or use 'tacho record'",
                    object->path);
}

static FunctionId objects_name_in_binary(Objects *objects, Object *object, uint64_t offset) {
    const Symbol *recorded = symbol_table_find(object->recorded, offset, 0);
    FunctionId function = u64map_get(&object->by_symbol, (uintptr_t)recorded);
    if (function)
        return function;

    objects_check_build_id(objects, object);

    SoughtBinary sought = {&object->build_id, object->path, object->recorded};
    FoundFunction best = {recorded ? recorded->start : offset, recorded ? recorded->name : ""};
    FoundFunction found;
    bool searched =
        !*best.name && symbol_search_binary(objects->namer->search, &sought, offset, &found);
    if (searched && (*found.name || !recorded))
        best = found;

    /* A debug file may know of several functions within one recorded extent. */
    function = objects_name_found(objects, FUNCTION_USER, object, best);
    if (recorded && !searched)
        u64map_put(&object->by_symbol, (uintptr_t)recorded, function);
    return function;
}

static FunctionId objects_name_offset(Objects *objects, Object *object, uint64_t offset) {
    FunctionId function = u64map_get(&object->by_offset, offset);

    if (!function) {
        function =
            object->kind == OBJECT_BINARY
                ? objects_name_in_binary(objects, object, offset)
                : namer_add_unnamed(objects->namer, FUNCTION_JIT, object->binary, object->binary);
        u64map_put(&object->by_offset, offset, function);
    }
    return function;
}

/* Symbols that depend on the time are looked up for every frame, so this must be quick. */
static FunctionId objects_name_timed(Objects *objects, FunctionKind kind, const Symbol *symbol) {
    FunctionId function = u64map_get(&objects->functions, (uintptr_t)symbol);

    if (!function) {
        const char *place = kind == FUNCTION_JIT ? "jit"
                            : *symbol->module    ? symbol->module
                                                 : "kernel";
        _cleanup_free_ char *label = module_label(place);

        function = namer_add_function(objects->namer, kind, namer_add_text(objects->namer, label),
                                      symbol->name);
        u64map_put(&objects->functions, (uintptr_t)symbol, function);
    }
    return function;
}

FunctionId objects_name_user(Objects *objects, const Span *span, uint64_t address,
                             const Record *sample, bool *ret_lasts) {
    *ret_lasts = false;
    if (!span)
        return FUNCTION_UNKNOWN;

    /* Generated code lies in anonymous memory, or in a file that is not ELF. */
    Object *object = span->object;
    bool is_elf = object->recorded && object->recorded->n_segments > 0;
    const SymbolTable *jit =
        is_elf ? nullptr : u64map_get_pointer(&objects->jit_symbols, sample->pid);
    const Symbol *symbol = jit ? symbol_table_find(jit, address, sample->time) : nullptr;

    *ret_lasts = !jit;
    if (symbol && *symbol->name)
        return objects_name_timed(objects, FUNCTION_JIT, symbol);
    return objects_name_offset(
        objects, object, object->kind == OBJECT_BINARY ? address - span->start + span->offset : 0);
}

FunctionId objects_name_kernel(Objects *objects, const Span *span, uint64_t address,
                               const Record *sample, bool *ret_lasts) {
    const Object *object = span ? span->object : nullptr;
    const Symbol *symbol = symbol_table_find(objects->kernel_symbols, address, sample->time);

    *ret_lasts =
        object && (object->kind == OBJECT_KERNEL || sample->time >= objects->kernel_settled);
    if (symbol && *symbol->name)
        return objects_name_timed(objects, FUNCTION_KERNEL, symbol);
    if (!object) {
        TextId kernel = namer_add_text(objects->namer, "[kernel]");

        return namer_add_unnamed(objects->namer, FUNCTION_KERNEL, kernel, kernel);
    }
    if (object->kind == OBJECT_KSYMBOL)
        return namer_add_function(objects->namer, FUNCTION_KERNEL, object->binary, object->path);

    FoundFunction best = {address - span->start + span->offset, ""}, found;
    if (object->kind == OBJECT_KERNEL &&
        symbol_search_kernel(objects->namer->search, &object->build_id,
                             object->path + strlen(KERNEL_PATH), best.start, &found) &&
        *found.name)
        best = found;
    return objects_name_found(objects, FUNCTION_KERNEL, object, best);
}
