#include "common/perfdata/path-names.h"

#include <uthash.h>

#include "common/alloc.h"

/* Past this many binaries at one path, a number takes the place of the repeated dots. */
#define DOTS_MAX 16
#define NUMBERED "/./.version-"

struct PathNames {
    UT_hash_handle hh;
    char *spelling;      /* of a binary */
    unsigned n_versions; /* of a path */
    char key[];          /* the path, its NUL, and for a binary the build id */
};

const char *path_names_plain(const char *spelling) {
    if (startswith(spelling, NUMBERED))
        return strchr(spelling + strlen(NUMBERED), '/') ?: spelling;

    while (startswith(spelling, "/./"))
        spelling += 2;
    return spelling;
}

static char *spell_version(const char *path, unsigned version) {
    static const char dots[] = "/./././././././././././././././.";

    /* A name such as [vdso] means something to perf only as it is. */
    if (*path != '/')
        return xstrdup(path);
    if (version > DOTS_MAX)
        return xasprintf(NUMBERED "%u%s", version, path);
    return xasprintf("%.*s%s", (int)version * 2, dots, path);
}

/* Finds or adds the entry of a path, or with `build_id` of one binary at that path. */
static PathNames *path_names_entry(PathNames **names, const char *path, const BuildId *build_id) {
    size_t path_size = strlen(path) + 1, size = path_size + (build_id ? sizeof(*build_id) : 0);
    _cleanup_free_ PathNames *entry = xcalloc(1, sizeof(PathNames) + size);
    PathNames *found;

    memcpy(entry->key, path, path_size);
    if (build_id)
        memcpy(entry->key + path_size, build_id, sizeof(*build_id));

    HASH_FIND(hh, *names, entry->key, size, found);
    if (found)
        return found;

    HASH_ADD(hh, *names, key, size, entry);
    return TAKE_PTR(entry);
}

const char *path_names_spell(PathNames **names, const char *path, const BuildId *build_id,
                             bool *ret_new) {
    path = path_names_plain(path);

    PathNames *binary = path_names_entry(names, path, build_id);
    *ret_new = !binary->spelling;
    if (*ret_new)
        binary->spelling =
            spell_version(path, path_names_entry(names, path, nullptr)->n_versions++);
    return binary->spelling;
}

void path_names_done(PathNames **names) {
    PathNames *entry = *names;

    HASH_CLEAR(hh, *names);
    while (entry) {
        PathNames *next = entry->hh.next;

        free(entry->spelling);
        free(entry);
        entry = next;
    }
}
