#include "analysis/build-finder.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#include "analysis/debuginfod.h"
#include "analysis/interner.h"
#include "common/alloc.h"
#include "common/strv.h"

struct BuildFinder {
    char **folders; /* the user's */
    char **roots;   /* all that may have a .build-id tree */

    /* Every ELF file below the user's folders, once the trees have failed us. */
    bool listed;
    Interner ids;
    char ***paths; /* by id */

    Debuginfod *debuginfod;
};

BuildFinder *build_finder_new(char *const *folders) {
    BuildFinder *finder = NEW(BuildFinder, 1);
    _cleanup_free_ char *cache = xasprintf("%s/.debug", getenv("HOME") ?: "");

    elf_version(EV_CURRENT);
    finder->folders = strv_copy(folders);
    finder->roots = strv_copy(folders);
    strv_append(&finder->roots, getenv("PERF_BUILDID_DIR") ?: cache);
    strv_append(&finder->roots, "/usr/lib/debug");
    finder->debuginfod = debuginfod_new();
    return finder;
}

void build_finder_free(BuildFinder *finder) {
    for (size_t i = 0; i < finder->ids.count; i++)
        strv_free(finder->paths[i]);
    free(finder->paths);
    interner_done(&finder->ids);
    strv_free(finder->folders);
    strv_free(finder->roots);
    debuginfod_free(finder->debuginfod);
    free(finder);
}

/* A recording can name any path, and merely opening a device or a FIFO has effects. */
static Elf *open_elf(const char *path) {
    struct stat st;

    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size == 0)
        return nullptr;

    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    _cleanup_(elf_endp) Elf *elf = fd < 0 ? nullptr : elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    return elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0 ? TAKE_PTR(elf) : nullptr;
}

static bool has_symbol_table(Elf *elf) {
    GElf_Shdr header;

    return elf && elf_file_section_of_type(elf, SHT_SYMTAB, &header);
}

static bool has_code(Elf *elf) {
    GElf_Shdr header;

    return !elf_file_section(elf, ".text", &header) || header.sh_type != SHT_NOBITS;
}

bool build_has_names(const BuildFiles *build) {
    return build->debug || has_symbol_table(build->program);
}

/* Keeps the file if it has the id and something that is still missing. */
static void build_offer(BuildFiles *build, const BuildId *id, const char *path) {
    if (!path || (build->program && build_has_names(build)))
        return;

    _cleanup_(elf_endp) Elf *elf = open_elf(path);
    if (!elf)
        return;

    /* Old files pad every id to the full length. */
    BuildId found = elf_file_build_id(elf);
    if (found.size == 0 || memcmp(found.bytes, id->bytes, sizeof(found.bytes)) != 0)
        return;

    if (!build->program && has_code(elf))
        build->program = TAKE_PTR(elf);
    else if (!build_has_names(build) && has_symbol_table(elf))
        build->debug = TAKE_PTR(elf);
}

static void build_offer_tree(BuildFiles *build, const BuildId *id, const char *root) {
    static const char *const endings[] = {".debug", "/debug", "", "/elf", "/vdso"};
    char hex[2 * BUILD_ID_MAX + 1];

    build_id_format(id, hex);
    for (size_t i = 0; i < ELEMENTSOF(endings); i++) {
        _cleanup_free_ char *path =
            xasprintf("%s/.build-id/%.2s/%s%s", root, hex, hex + 2, endings[i]);

        build_offer(build, id, path);
    }
}

static char ***build_finder_paths_of(BuildFinder *finder, const BuildId *id) {
    size_t n = finder->ids.count;
    uint32_t index = interner_add(&finder->ids, id->bytes, sizeof(id->bytes));

    return index < n ? &finder->paths[index] : ARRAY_APPEND(finder->paths, n);
}

static void build_finder_list(BuildFinder *finder) {
    if (TAKE_VALUE(finder->listed, true) || !*finder->folders)
        return;

    FTS *tree = must_allocate(fts_open(finder->folders, FTS_LOGICAL, nullptr));
    for (FTSENT *entry; (entry = fts_read(tree));) {
        _cleanup_(elf_endp) Elf *elf =
            entry->fts_info == FTS_F ? open_elf(entry->fts_path) : nullptr;

        if (elf) {
            BuildId id = elf_file_build_id(elf);

            strv_append(build_finder_paths_of(finder, &id), entry->fts_path);
        }
    }
    fts_close(tree);
}

static void build_offer_download(BuildFiles *build, const BuildId *id, Debuginfod *debuginfod,
                                 DebuginfodKind kind) {
    _cleanup_free_ char *path = debuginfod_fetch(debuginfod, kind, id);

    build_offer(build, id, path);
}

BuildFiles build_finder_find(BuildFinder *finder, const BuildId *id, const char *path,
                             bool need_program) {
    BuildFiles build = {};

    build_offer(&build, id, path && *path == '/' ? path : nullptr);
    STRV_FOREACH(root, finder->roots)
        build_offer_tree(&build, id, *root);

    if (!build_has_names(&build) || (need_program && !build.program)) {
        build_finder_list(finder);

        char **listed = *build_finder_paths_of(finder, id);
        STRV_FOREACH(candidate, listed)
            build_offer(&build, id, *candidate);
    }

    if (!build_has_names(&build))
        build_offer_download(&build, id, finder->debuginfod, DEBUGINFOD_DEBUG);
    if (need_program && !build.program)
        build_offer_download(&build, id, finder->debuginfod, DEBUGINFOD_PROGRAM);
    return build;
}

char *build_finder_find_kallsyms(BuildFinder *finder, const BuildId *id) {
    char hex[2 * BUILD_ID_MAX + 1];

    STRV_FOREACH(root, finder->roots) {
        _cleanup_free_ char *path =
            xasprintf("%s/[kernel.kallsyms]/%s/kallsyms", *root, build_id_format(id, hex));

        if (access(path, R_OK) == 0)
            return TAKE_PTR(path);
    }
    return nullptr;
}
