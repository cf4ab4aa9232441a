#include "daemon/store/shelf.h"

#include <sys/stat.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/io.h"
#include "config/settings.h"
#include "daemon/store/window-file.h"

StoreClock store_clock_now(void) {
    return (StoreClock){clock_wall(), clock_now()};
}

Shelf *shelf_new(const char *name) {
    Shelf *shelf = NEW(Shelf, 1);

    *shelf = (Shelf){.name = xstrdup(name), .rules.keep_for = UINT64_MAX, .watch = -1};
    return shelf;
}

void shelf_free(Shelf *shelf) {
    StoredWindow *window, *next;

    DL_FOREACH_SAFE(shelf->windows, window, next)
        free(window);
    u64map_done(&shelf->by_start);
    u64map_done(&shelf->journals);
    free(shelf->name);
    free(shelf);
}

static int window_compare(const StoredWindow *a, const StoredWindow *b) {
    return CMP(a->start, b->start) ?: CMP(a->start_wall, b->start_wall);
}

void shelf_put(Shelf *shelf, const StoredWindow *window) {
    StoredWindow *stored = u64map_get_pointer(&shelf->by_start, window->start_wall);

    if (!stored) {
        stored = NEW(StoredWindow, 1);
        *stored = (StoredWindow){.start_wall = window->start_wall, .start = window->start};
        shelf->unsorted |= shelf->windows && window_compare(shelf->windows->prev, stored) > 0;
        DL_APPEND(shelf->windows, stored);
        u64map_put_pointer(&shelf->by_start, stored->start_wall, stored);
    }

    shelf->use += window_use(window) - window_use(stored);
    stored->end_wall = window->end_wall;
    stored->size = window->size;
    stored->seen = true;
    if (stored->state != WINDOW_STATE_DAMAGED || window->state != WINDOW_STATE_ABANDONED)
        stored->state = window->state;

    if (stored->state == WINDOW_STATE_FINISHED)
        u64map_remove(&shelf->journals, stored->start_wall);
    else
        u64map_put_pointer(&shelf->journals, stored->start_wall, stored);
}

void shelf_remove(Shelf *shelf, StoredWindow *window) {
    shelf->lost_a_window |= window->state == WINDOW_STATE_OPEN;
    shelf->use -= window_use(window);
    u64map_remove(&shelf->by_start, window->start_wall);
    u64map_remove(&shelf->journals, window->start_wall);
    DL_DELETE(shelf->windows, window);
    free(window);
}

void shelf_sort(Shelf *shelf) {
    if (shelf->unsorted)
        DL_SORT(shelf->windows, window_compare);
    shelf->unsorted = false;
}

static int64_t steady_time(uint64_t wall, StoreClock clock) {
    return (int64_t)(wall - clock.wall + clock.steady);
}

/* The journal comes first: it goes only once the finished file is there. */
static bool window_stat(const char *root, const char *shelf, StoredWindow *window,
                        struct stat *ret) {
    _cleanup_free_ char *journal = window_path(root, shelf, window->start_wall, WINDOW_JOURNAL);
    _cleanup_free_ char *finished = window_path(root, shelf, window->start_wall, WINDOW_FINISHED);

    if (lstat(journal, ret) == 0 && S_ISREG(ret->st_mode)) {
        _cleanup_close_ int fd = window_claim(journal);

        window->state = fd == -EWOULDBLOCK ? WINDOW_STATE_OPEN : WINDOW_STATE_ABANDONED;
        if (fd != -ENOENT)
            return true;
    }
    window->state = WINDOW_STATE_FINISHED;
    return lstat(finished, ret) == 0 && S_ISREG(ret->st_mode);
}

static void shelf_read_window_at(Shelf *shelf, const char *root, uint64_t start_wall,
                                 StoreClock before, StoreClock now) {
    StoredWindow window = {.start_wall = start_wall};
    struct stat st;

    if (!window_stat(root, shelf->name, &window, &st)) {
        StoredWindow *stored = u64map_get_pointer(&shelf->by_start, start_wall);

        if (stored)
            shelf_remove(shelf, stored);
        return;
    }

    /* A copy has the time of its copying; the name still limits when the window can have ended. */
    uint64_t end = window.state == WINDOW_STATE_OPEN ? now.wall : timespec_to_nsec(st.st_mtim);
    window.end_wall = MIN(MAX(end, start_wall), start_wall + WINDOW_TIME_MAX + NSEC_PER_MINUTE);
    window.size = st.st_size;
    window.start = MIN(MAX(steady_time(start_wall, before), steady_time(start_wall, now)),
                       (int64_t)now.steady);
    shelf_put(shelf, &window);
}

void shelf_read_window(Shelf *shelf, const char *root, uint64_t start_wall, StoreClock before) {
    shelf_read_window_at(shelf, root, start_wall, before, store_clock_now());
}

void shelf_read_journals(Shelf *shelf, const char *root, StoreClock before) {
    _cleanup_free_ uint64_t *starts = nullptr;
    size_t n = 0;

    U64MAP_FOREACH(entry, &shelf->journals)
        *ARRAY_APPEND(starts, n) = entry->key;
    for (size_t i = 0; i < n; i++)
        shelf_read_window(shelf, root, starts[i], before);
}

static void partial_clear_away(const char *root, const char *shelf, uint64_t start_wall) {
    _cleanup_free_ char *path = window_path(root, shelf, start_wall, WINDOW_PARTIAL);
    _cleanup_close_ int fd = window_claim(path);

    if (fd >= 0)
        unlink(path);
}

int shelf_read_folder(Shelf *shelf, const char *root, StoreClock before) {
    _cleanup_free_ char *path = xasprintf("%s/%s", root, shelf->name);
    _cleanup_(closedirp) DIR *folder = opendir(path);
    /* One instant for all, so that those from the clock's future tie, and their names order them.
     */
    StoreClock now = store_clock_now();
    StoredWindow *window, *next;
    WindowFileKind kind;
    uint64_t start_wall;

    if (!folder && errno != ENOENT)
        return negative_errno();

    DL_FOREACH(shelf->windows, window)
        window->seen = false;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!window_name_parse(entry->d_name, &start_wall, &kind))
            continue;
        if (kind == WINDOW_PARTIAL)
            partial_clear_away(root, shelf->name, start_wall);
        else
            shelf_read_window_at(shelf, root, start_wall, before, now);
    }

    /* A listing may miss a file that is renamed meanwhile, so look once more. */
    DL_FOREACH_SAFE(shelf->windows, window, next)
        if (!window->seen)
            shelf_read_window(shelf, root, window->start_wall, before);
    return 0;
}
