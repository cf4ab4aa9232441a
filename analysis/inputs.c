#include "analysis/inputs.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/perfdata/summary.h"
#include "common/strv.h"
#include "common/u64map.h"

/* A topdown reading can begin before the window that holds it. */
#define SPAN_MARGIN (30 * NSEC_PER_SEC)

DEFINE_CLEANUP(FTS *, fts_close)

typedef struct Inputs {
    char **paths;
    size_t n_paths;
    size_t n_found; /* repeats included */
    U64Map seen;    /* by device and inode */
} Inputs;

static void inputs_done(Inputs *inputs) {
    strv_free(inputs->paths);
    u64map_done(&inputs->seen);
}

static void inputs_add(Inputs *inputs, const char *path, const struct stat *st) {
    uint64_t identity = u64_hash(st->st_dev) ^ st->st_ino;

    inputs->n_found++;
    if (u64map_get(&inputs->seen, identity))
        return;
    u64map_put(&inputs->seen, identity, true);

    inputs->paths = array_reserve(inputs->paths, inputs->n_paths + 2, sizeof(char *));
    inputs->paths[inputs->n_paths++] = xstrdup(path);
    inputs->paths[inputs->n_paths] = nullptr;
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* perf's --switch-output adds a time to the name. */
static bool is_recording(const char *name) {
    const char *stamp = startswith(name, "perf.data.");

    if (stamp && *stamp && !stamp[strspn(stamp, "0123456789")])
        return true;
    return streq(name, "perf.data") || (*name != '.' && endswith(name, ".perf.data"));
}

static int inputs_search(Inputs *inputs, char *folder, bool with_incidents, Error *error) {
    _cleanup_(fts_closep) FTS *tree =
        fts_open((char *[]){folder, nullptr}, FTS_LOGICAL, compare_names);
    if (!tree)
        return error_set_errno(error, "cannot search '%s': %m", folder);

    for (FTSENT *entry; (entry = fts_read(tree));) {
        bool failed =
            entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS;

        /* A daemon may delete old windows meanwhile. */
        if (failed && entry->fts_errno != ENOENT) {
            int r = error_set(error, -entry->fts_errno, "cannot read '%s': %m", entry->fts_path);
            if (entry->fts_level == FTS_ROOTLEVEL)
                return r;
            log_error_errno(r, "leaving out '%s': %m", entry->fts_path);
        } else if (entry->fts_info == FTS_F && is_recording(entry->fts_name))
            inputs_add(inputs, entry->fts_path, entry->fts_statp);
        else if (entry->fts_info == FTS_D && !with_incidents && entry->fts_level > FTS_ROOTLEVEL &&
                 streq(entry->fts_name, "incidents"))
            fts_set(tree, entry, FTS_SKIP);
    }
    return 0;
}

static int inputs_add_folder(Inputs *inputs, char *folder, bool with_incidents, Error *error) {
    size_t before = inputs->n_found;

    int r = inputs_search(inputs, folder, with_incidents, error);
    if (r >= 0 && inputs->n_found == before && !with_incidents)
        r = inputs_search(inputs, folder, true, error);

    /* This is how `perf record --threads` leaves its output, of which the reader knows. */
    _cleanup_free_ char *head = xasprintf("%s/data", folder);
    struct stat st;
    if (r >= 0 && inputs->n_found == before && stat(head, &st) == 0 && S_ISREG(st.st_mode))
        inputs_add(inputs, head, &st);

    if (r >= 0 && inputs->n_found == before)
        return error_set(error, -ENOENT,
                         "no *.perf.data below '%s'; name files with other endings one by one",
                         folder);
    return r;
}

int inputs_expand(char *const *arguments, size_t n, bool with_incidents, char ***ret,
                  Error *error) {
    _cleanup_(inputs_done) Inputs inputs = {};

    for (size_t i = 0; i < n; i++) {
        struct stat st = {};

        if (!streq(arguments[i], "-") && stat(arguments[i], &st) < 0)
            return error_set_errno(error, "cannot open '%s': %m", arguments[i]);

        if (S_ISDIR(st.st_mode)) {
            int r = inputs_add_folder(&inputs, arguments[i], with_incidents, error);
            if (r < 0)
                return r;
        } else
            inputs_add(&inputs, arguments[i], &st);
    }

    *ret = TAKE_PTR(inputs.paths);
    return 0;
}

bool input_is_outside(const char *path, uint64_t since_wall, uint64_t until_wall) {
    PerfSummary summary;
    struct stat st;

    /* A FIFO can be opened only once. */
    if (!(since_wall || until_wall) || streq(path, "-") || stat(path, &st) < 0 ||
        !S_ISREG(st.st_mode) || perf_summary_read_at(AT_FDCWD, path, &summary) < 0 ||
        !summary.start_wall)
        return false;
    return summary.end_wall + SPAN_MARGIN < since_wall ||
           (until_wall && summary.start_wall > until_wall + SPAN_MARGIN);
}

int inputs_visit(char *const *paths, uint64_t since_wall, uint64_t until_wall, InputVisitor *visit,
                 void *userdata, Error *error) {
    size_t n_readable = strv_length(paths);

    STRV_FOREACH(path, paths) {
        _cleanup_(reader_freep) Reader *reader = nullptr;

        if (input_is_outside(*path, since_wall, until_wall))
            continue;

        int r = reader_open(*path, &reader, error);
        if (r < 0 && --n_readable > 0) {
            log_warning("%s; going on without it", error->message);
            continue;
        }
        if (r >= 0)
            r = visit(userdata, *path, reader, error);
        if (r < 0)
            return r;
        if (reader_damage(reader))
            log_warning("'%s' is damaged: %s", *path, reader_damage(reader));
    }
    return 0;
}
