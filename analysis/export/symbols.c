#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/export/elf-stub.h"
#include "analysis/export/export.h"
#include "analysis/export/kernel-list.h"
#include "analysis/inputs.h"
#include "analysis/objects.h"
#include "analysis/symbol-search.h"
#include "common/alloc.h"
#include "common/io.h"
#include "common/output-file.h"
#include "common/perfdata/path-names.h"
#include "common/strv.h"
#include "common/text.h"

typedef struct Gathered {
    const char *folder;
    SymbolSearch *search;
    SymbolIndex *index; /* binaries, modules and JIT code, of all files */
    KernelList *kernels;
    size_t n_kernels;
    Interner ids;
    char **paths; /* by id */
    char *boot_id;
    bool many_boots;
} Gathered;

static void gathered_done(Gathered *gathered) {
    symbol_index_free(gathered->index);
    for (size_t i = 0; i < gathered->n_kernels; i++)
        kernel_list_done(&gathered->kernels[i]);
    free(gathered->kernels);
    for (size_t i = 0; i < gathered->ids.count; i++)
        free(gathered->paths[i]);
    free(gathered->paths);
    interner_done(&gathered->ids);
    free(gathered->boot_id);
}

/* The first path that is given for an id stays. */
static const char *gathered_path(Gathered *gathered, const BuildId *id, const char *path) {
    size_t n = gathered->ids.count;
    uint32_t index = interner_add(&gathered->ids, id, sizeof(*id));

    if (index == n)
        *ARRAY_APPEND(gathered->paths, n) = xstrdup(path_names_plain(path));
    return gathered->paths[index];
}

static KernelList *gathered_kernel(Gathered *gathered, const BuildId *id) {
    for (size_t i = 0; i < gathered->n_kernels; i++)
        if (build_id_equal(&gathered->kernels[i].build_id, id))
            return &gathered->kernels[i];

    KernelList *list = ARRAY_APPEND(gathered->kernels, gathered->n_kernels);
    list->build_id = *id;
    return list;
}

static void gathered_add_table(Gathered *gathered, const SymbolTable *table) {
    _cleanup_(buffer_done) Buffer note = {};

    symbol_table_put(&note, table);
    symbol_index_add_notes(gathered->index, &note);
}

/* A module becomes a binary of its own. perf reads a kallsyms only once, so it would drop the names
 * of each module that is mapped after the kernel's first sample. */
static void gathered_add_module(Gathered *gathered, const SymbolTable *kernel, const Record *record,
                                uint16_t e_machine) {
    const RecordMmap *mapping = &record->mmap;
    _cleanup_(symbol_table_done)
        SymbolTable module = {SYMBOLS_BINARY, mapping->build_id, .e_machine = e_machine};

    ARRAY_APPEND(module.segments, module.n_segments)->size = mapping->size;
    for (size_t i = 0; i < kernel->n_symbols; i++) {
        const Symbol *symbol = &kernel->symbols[i];
        uint64_t offset = symbol->start - mapping->start;

        /* At other times, other code may have lain there. */
        if (offset < mapping->size && *symbol->name &&
            symbol_table_find(kernel, symbol->start, record->time) == symbol)
            *ARRAY_APPEND(module.symbols, module.n_symbols) =
                (Symbol){offset, symbol->size, .name = symbol->name, .module = ""};
    }
    if (module.n_symbols == 0)
        return;
    gathered_path(gathered, &mapping->build_id, mapping->path);
    gathered_add_table(gathered, &module);
}

/* perf names BPF programs and trampolines from their own records. */
static int gathered_add_kernel(Gathered *gathered, Reader *reader, const SymbolTable *table,
                               Error *error) {
    Record record;
    size_t event;
    int r;

    while ((r = reader_next(reader, &record, &event, error)) > 0) {
        if (record.type != PERF_RECORD_MMAP2 || record.mmap.build_id.size == 0 ||
            (record.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_KERNEL)
            continue;
        if (!startswith(record.mmap.path, KERNEL_PATH))
            gathered_add_module(gathered, table, &record, reader_header(reader)->host.e_machine);
        else if (record.mmap.offset)
            kernel_list_add(gathered_kernel(gathered, &record.mmap.build_id), table, &record.mmap);
    }
    return r;
}

static int gathered_add_file(void *userdata, const char *path, Reader *reader, Error *error) {
    _cleanup_(symbol_index_freep) SymbolIndex *own = symbol_index_new();
    Gathered *gathered = userdata;
    const PerfHeader *header = reader_header(reader);
    const char *boot_id = header->host.boot_id ?: path;

    gathered->boot_id = gathered->boot_id ?: xstrdup(boot_id);
    gathered->many_boots |= !streq(gathered->boot_id, boot_id);

    for (size_t i = 0; i < header->n_binaries; i++)
        gathered_path(gathered, &header->binaries[i].build_id, header->binaries[i].path);

    symbol_index_add_notes(own, reader_notes(reader));
    for (const SymbolTable *table = nullptr; (table = symbol_index_next(own, table));)
        if (table->scope == SYMBOLS_BINARY ||
            (table->scope == SYMBOLS_JIT && !gathered->many_boots))
            gathered_add_table(gathered, table);

    const SymbolTable *kernel = symbol_index_kernel(own);
    return kernel ? gathered_add_kernel(gathered, reader, kernel, error) : 0;
}

/* `name` is below the folder, and is ours: no part of it comes from a recording as text. */
static int gathered_write(const Gathered *gathered, const char *name, const Buffer *contents,
                          Error *error) {
    _cleanup_(output_file_done) OutputFile file = OUTPUT_FILE_INIT;
    _cleanup_free_ char *path = xasprintf("%s/%s", gathered->folder, name);
    struct stat st;

    for (char *slash = path + strlen(gathered->folder); slash; slash = strchr(slash + 1, '/')) {
        _cleanup_free_ char *folder = xstrndup(path, slash - path);

        if (mkdir(folder, 0700) < 0 && errno != EEXIST)
            return error_set_errno(error, "cannot make the folder '%s': %m", folder);

        /* There a stub would take the place of a whole binary. */
        if (strstr(folder, "/.build-id/") && lstat(folder, &st) == 0 && S_ISLNK(st.st_mode))
            return error_set(error, -EEXIST, "'%s' is perf's own cache; give -o a new folder",
                             gathered->folder);
    }

    int r = output_file_open(&file, path, error);
    if (r < 0)
        return r;
    r = io_write_all(file.fd, contents->data, contents->size);
    if (r < 0)
        return io_write_error(error, r, "cannot write '%s'", path);
    return output_file_commit(&file, error);
}

/* The name that tacho's own report would show. */
static char *gathered_name(Gathered *gathered, const SymbolTable *table, const char *path,
                           const Symbol *symbol) {
    SoughtBinary sought = {&table->build_id, path, table};
    FoundFunction found;

    if (*symbol->name && !symbol_table_contests(table, symbol))
        return xstrdup(symbol->name);
    if (!*symbol->name && symbol_search_binary(gathered->search, &sought, symbol->start, &found) &&
        *found.name)
        return xstrdup(found.name);
    return xasprintf("%s+0x%" PRIx64, basename(path), symbol->start);
}

static int gathered_write_binary(Gathered *gathered, const SymbolTable *table, Error *error) {
    const char *path = gathered_path(gathered, &table->build_id, "unknown");
    _cleanup_free_ Symbol *symbols = xmemdup(table->symbols, table->n_symbols * sizeof(Symbol));
    _cleanup_(strv_freep) char **names = NEW(char *, table->n_symbols + 1);
    _cleanup_(buffer_done) Buffer stub = {};
    SymbolTable named = *table;
    char hex[2 * BUILD_ID_MAX + 1];

    for (size_t i = 0; i < table->n_symbols; i++)
        symbols[i].name = names[i] = gathered_name(gathered, table, path, &table->symbols[i]);
    named.symbols = symbols;
    elf_stub_put(&named, &stub);

    build_id_format(&table->build_id, hex);
    bool vdso = streq(path, "[vdso]");
    _cleanup_free_ char *name =
        xasprintf(".build-id/%.2s/%s/%s", hex, hex + 2, vdso ? "vdso" : "elf");
    int r = gathered_write(gathered, name, &stub, error);
    if (r < 0 || vdso || *path != '[')
        return r;

    /* perf 6.1 looks here for the ELF file of a module that has no path. */
    _cleanup_free_ char *alias = xasprintf(".build-id/%.2s/%s/kallsyms", hex, hex + 2);
    return gathered_write(gathered, alias, &stub, error);
}

/* A map has no times, so code whose address or pid was reused is left out. */
static int gathered_write_jit(Gathered *gathered, const SymbolTable *table, Error *error) {
    _cleanup_free_ char *name = xasprintf("perf-%" PRIu32 ".map", table->pid);
    _cleanup_(buffer_done) Buffer map = {};
    uint64_t program_start = symbol_table_program_start(table, UINT64_MAX);

    for (size_t first = 0, i = 0; first < table->n_symbols; first = i) {
        const Symbol *symbol = &table->symbols[first];
        bool alone = *symbol->name;
        uint64_t latest = symbol->since;

        for (i++; i < table->n_symbols && table->symbols[i].start < table->symbols[i - 1].reach;
             i++) {
            alone &= streq(table->symbols[i].name, symbol->name);
            latest = MAX(latest, table->symbols[i].since);
        }

        _cleanup_free_ char *escaped = text_escape(symbol->name);
        if (alone && latest >= program_start)
            buffer_printf(&map, "%" PRIx64 " %" PRIx64 " %s\n", symbol->start,
                          table->symbols[i - 1].reach - symbol->start, escaped);
    }
    return gathered_write(gathered, name, &map, error);
}

static int gathered_write_kernel(Gathered *gathered, const KernelList *list,
                                 ExportedSymbols *counts, Error *error) {
    _cleanup_(buffer_done) Buffer text = {};
    char hex[2 * BUILD_ID_MAX + 1];

    snprintf(counts->kallsyms, sizeof(counts->kallsyms), KERNEL_PATH "/%s/kallsyms",
             build_id_format(&list->build_id, hex));
    kernel_list_put(list, &text);
    return gathered_write(gathered, counts->kallsyms, &text, error);
}

int export_symbols(char *const *paths, SymbolSearch *search, const char *folder,
                   ExportedSymbols *ret, Error *error) {
    _cleanup_(gathered_done) Gathered gathered = {folder, search, .index = symbol_index_new()};
    ExportedSymbols counts = {};

    int r = inputs_visit(paths, 0, 0, gathered_add_file, &gathered, error);
    for (const SymbolTable *table = nullptr;
         r >= 0 && (table = symbol_index_next(gathered.index, table));)
        if (table->scope == SYMBOLS_BINARY && table->build_id.size > 1 && table->n_segments > 0) {
            r = gathered_write_binary(&gathered, table, error);
            counts.n_binaries++;
        } else if (table->scope == SYMBOLS_JIT && !gathered.many_boots &&
                   symbol_table_has_names(table)) {
            r = gathered_write_jit(&gathered, table, error);
            counts.n_jit_maps++;
        }
    for (; r >= 0 && counts.n_kernels < gathered.n_kernels; counts.n_kernels++)
        r = gathered_write_kernel(&gathered, &gathered.kernels[counts.n_kernels], &counts, error);

    if (r < 0)
        return r;
    if (counts.n_binaries + counts.n_kernels + counts.n_jit_maps == 0)
        return error_set(error, -ENODATA,
                         "there are no symbols to export; only tacho's files carry them, and "
                         "'perf archive' does this for perf's");
    *ret = counts;
    return 0;
}
