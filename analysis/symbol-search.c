#include "analysis/symbol-search.h"

#include "analysis/build-finder.h"
#include "analysis/interner.h"
#include "analysis/space.h"
#include "common/alloc.h"
#include "common/elf/elf-functions.h"
#include "common/io.h"
#include "common/number.h"

/* What is known of one build. */
typedef struct Build {
    ElfFunctions files;
    SymbolTable layout; /* the program's segments */
    bool has_names;

    Space *functions;     /* by address; each span's object is its name */
    uint64_t text, stext; /* of a kernel */
} Build;

struct SymbolSearch {
    BuildFinder *finder;
    OpenLiveKallsyms *open_live;
    Interner ids, names;
    Build **builds; /* by id */
};

SymbolSearch *symbol_search_new(char *const *folders, OpenLiveKallsyms *open_live) {
    SymbolSearch *search = NEW(SymbolSearch, 1);

    search->finder = build_finder_new(folders);
    search->open_live = open_live;
    return search;
}

void symbol_search_free(SymbolSearch *search) {
    if (!search)
        return;

    for (size_t i = 0; i < search->ids.count; i++) {
        Build *build = search->builds[i];

        elf_end(build->files.elf);
        elf_end(build->files.debug);
        elf_functions_done(&build->files);
        symbol_table_done(&build->layout);
        space_unref(build->functions);
        free(build);
    }
    free(search->builds);
    interner_done(&search->ids);
    interner_done(&search->names);
    build_finder_free(search->finder);
    free(search);
}

static Build *search_get_build(SymbolSearch *search, const BuildId *id, bool *ret_new) {
    size_t n = search->ids.count;
    uint32_t index = interner_add(&search->ids, id, sizeof(*id));

    *ret_new = index == n;
    if (*ret_new)
        *ARRAY_APPEND(search->builds, n) = NEW(Build, 1);
    return search->builds[index];
}

static void build_add(Build *build, Interner *names, uint64_t start, uint64_t end,
                      const char *name) {
    /* That is how our own export spells a function without a name. */
    const char *kept =
        interner_get(names, interner_add_text(names, strstr(name, "+0x") ? "" : name));
    uint32_t versions = 0;

    /* An extent without a name must not hide the symbols within it. */
    if (*kept || !space_overlaps(build->functions, start, end))
        space_map(&build->functions, (Span){start, end, .object = (char *)kept}, &versions);
}

static bool build_find(const Build *build, uint64_t address, uint64_t offset, FoundFunction *ret) {
    const Span *span = space_find(build->functions, address);

    if (span)
        *ret = (FoundFunction){offset - (address - span->start + span->offset), span->object};
    return span;
}

static void build_search(Build *build, Interner *names, uint64_t address) {
    _cleanup_(buffer_done) Buffer name = {};
    ElfFunction function = elf_functions_find(&build->files, address);

    elf_function_put_name(&function, &name);
    build_add(build, names, function.start, function.start + function.size, (char *)name.data);
}

static bool same_segments(const SymbolTable *a, const SymbolTable *b) {
    return a->n_segments == b->n_segments &&
           memcmp(a->segments, b->segments, a->n_segments * sizeof(Segment)) == 0;
}

/* What turns offsets into addresses, or nullptr if the files at hand cannot be trusted with that.
 */
static const SymbolTable *build_layout(const Build *build, const SymbolTable *recorded) {
    if (!build->files.elf && !build->files.debug)
        return nullptr;
    if (!recorded || recorded->n_segments == 0)
        return &build->layout;

    /* The recorder has already taken all that a stripped program tells. */
    if (!build->has_names)
        return nullptr;

    /* Some linkers give every program the same id. */
    return !build->files.elf || same_segments(recorded, &build->layout) ? recorded : nullptr;
}

bool symbol_search_binary(SymbolSearch *search, const SoughtBinary *binary, uint64_t offset,
                          FoundFunction *ret) {
    bool is_new;

    if (!search || binary->build_id->size == 0)
        return false;

    Build *build = search_get_build(search, binary->build_id, &is_new);
    if (is_new) {
        BuildFiles found =
            build_finder_find(search->finder, binary->build_id, binary->path, !binary->recorded);

        build->files = (ElfFunctions){.elf = found.program, .debug = found.debug};
        build->has_names = build_has_names(&found);
        if (found.program)
            elf_file_describe(found.program, &build->layout);
    }

    const SymbolTable *layout = build_layout(build, binary->recorded);
    const Segment *segment =
        layout ? segments_find(layout->segments, layout->n_segments, offset) : nullptr;
    if (!segment)
        return false;

    uint64_t address = offset - segment->offset + segment->address;
    if (!space_find(build->functions, address))
        build_search(build, &search->names, address);
    return build_find(build, address, offset, ret);
}

/* Lines are "ADDRESS TYPE NAME", in order; a module's have "\t[MODULE]" after that. A function
 * lasts until the next symbol, and of several names for it perf prefers a global one. */
static void build_read_kallsyms(Build *build, Interner *names, FILE *file) {
    _cleanup_free_ char *line = nullptr, *name = nullptr;
    uint64_t start = 0, address;
    bool global = false;
    size_t capacity = 0;

    while (getline(&line, &capacity, file) > 0) {
        char *rest = line;
        const char *digits = strsep(&rest, " "), *type = strsep(&rest, " ");

        if (!rest || strchr(rest, '\t') || number_parse_u64(digits, 16, &address) < 0)
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        if (streq(rest, "_text"))
            build->text = address;
        if (streq(rest, "_stext"))
            build->stext = address;
        if (address == start && name && global && *type != 'T')
            continue;

        if (name)
            build_add(build, names, start, address, name);
        free(TAKE_VALUE(name, *type && strchr("tTwW", *type) && !streq(rest, "_etext")
                                  ? xstrdup(rest)
                                  : nullptr));
        start = address;
        global = *type == 'T';
    }
}

static void search_load_kernel(SymbolSearch *search, Build *build, const BuildId *id) {
    _cleanup_(fclosep) FILE *live = search->open_live(id);

    if (live)
        build_read_kallsyms(build, &search->names, live);

    /* To a reader without privileges, the live addresses are all 0. */
    _cleanup_free_ char *path =
        build->functions ? nullptr : build_finder_find_kallsyms(search->finder, id);
    _cleanup_(fclosep) FILE *cached = path ? fopen(path, "re") : nullptr;
    if (cached)
        build_read_kallsyms(build, &search->names, cached);
}

bool symbol_search_kernel(SymbolSearch *search, const BuildId *build_id, const char *anchor,
                          uint64_t offset, FoundFunction *ret) {
    bool is_new;

    if (!search || build_id->size == 0)
        return false;

    Build *build = search_get_build(search, build_id, &is_new);
    if (is_new)
        search_load_kernel(search, build, build_id);

    uint64_t base = streq(anchor, "_text")    ? build->text
                    : streq(anchor, "_stext") ? build->stext
                                              : 0;
    return base && build_find(build, base + offset, offset, ret);
}
