#include "daemon/store/keeper.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/log.h"
#include "common/perfdata/summary.h"
#include "daemon/store/retention.h"
#include "daemon/store/window-file.h"

#define WATCHED_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_ONLYDIR)
#define RECOVER_RETRY NSEC_PER_SEC

/* Whatever KeepFree= says, the open windows need this much room to grow. */
#define HEADROOM MIB

/* The lock is on the folder itself, and has to be taken again if that is replaced. */
static int keeper_lock(Keeper *keeper, Error *error) {
    struct stat held, named;

    if (fstat(keeper->lock_fd, &held) == 0 && stat(keeper->root, &named) == 0 &&
        held.st_dev == named.st_dev && held.st_ino == named.st_ino)
        return 0;

    closep(&keeper->lock_fd);
    int r = io_make_folder(keeper->root, 0700);
    if (r < 0)
        return error_set(error, r, "cannot create %s: %m; check StateDirectory=", keeper->root);

    _cleanup_close_ int fd = open(keeper->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, "cannot open %s: %m; check StateDirectory=", keeper->root);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(error, -EBUSY,
                               "another daemon is using %s; stop it or change StateDirectory=",
                               keeper->root)
                   : error_set_errno(error, "cannot lock %s: %m", keeper->root);

    keeper->lock_fd = TAKE_FD(fd);
    return 0;
}

int keeper_init(Keeper *keeper, const char *root, Error *error) {
    *keeper = (Keeper){
        .root = xstrdup(root),
        .lock_fd = -1,
        .inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .refreshed = store_clock_now(),
    };

    /* A disk in trouble may recover; anything else is a mistake in the settings. */
    int r = keeper_lock(keeper, error);
    return r == -EROFS || r == -ENOSPC || r == -EDQUOT || r == -EIO ? 0 : r;
}

void keeper_done(Keeper *keeper) {
    Shelf *shelf, *next;

    LL_FOREACH_SAFE(keeper->shelves, shelf, next)
        shelf_free(shelf);
    closep(&keeper->lock_fd);
    closep(&keeper->inotify_fd);
    free(keeper->root);
}

static Shelf *keeper_need_shelf(Keeper *keeper, const char *name) {
    Shelf *shelf;

    LL_FOREACH(keeper->shelves, shelf)
        if (streq(shelf->name, name))
            return shelf;

    shelf = shelf_new(name);
    LL_APPEND(keeper->shelves, shelf);
    return shelf;
}

/* The windows of a recording that has left the settings stay for as long as there is room. */
static int keeper_find_shelves(Keeper *keeper, Error *error) {
    _cleanup_(closedirp) DIR *folder = opendir(keeper->root);
    Shelf *shelf;

    if (!folder)
        return error_set_errno(error, "cannot read %s: %m", keeper->root);

    for (const struct dirent *entry; (entry = readdir(folder));)
        if (section_name_is_valid(entry->d_name) &&
            shelf_folder_is_marked(keeper->root, entry->d_name))
            keeper_need_shelf(keeper, entry->d_name);

    LL_FOREACH(keeper->shelves, shelf)
        shelf->rules = (ShelfRules){.keep_for = UINT64_MAX, .compress = true};
    for (size_t i = 0; i < keeper->rules.n_shelves; i++) {
        const NamedRules *named = &keeper->rules.shelves[i];

        /* A name that was once spelt in another case has left a folder of its own. */
        keeper_need_shelf(keeper, named->name);
        LL_FOREACH(keeper->shelves, shelf)
            if (strcasecmp(shelf->name, named->name) == 0)
                shelf->rules = named->rules;

        /* Only a folder that exists can be watched. Its writer reports a failure. */
        shelf_folder_make(keeper->root, named->name, nullptr);
    }
    return 0;
}

static void keeper_take_event(Keeper *keeper, const struct inotify_event *event) {
    WindowFileKind kind;
    uint64_t start_wall;
    Shelf *shelf;

    LL_FOREACH(keeper->shelves, shelf)
        if (event->mask & IN_Q_OVERFLOW)
            shelf->watch = -1;
        else if (event->wd == shelf->watch && event->len > 0 &&
                 window_name_parse(event->name, &start_wall, &kind) && kind != WINDOW_PARTIAL)
            shelf_read_window(shelf, keeper->root, start_wall, keeper->refreshed);
}

static void keeper_take_events(Keeper *keeper) {
    alignas(struct inotify_event) char events[4096];

    for (ssize_t n; (n = read(keeper->inotify_fd, events, sizeof(events))) > 0;)
        for (const char *at = events; at < events + n;) {
            const struct inotify_event *event = (const void *)at;

            keeper_take_event(keeper, event);
            at += sizeof(*event) + event->len;
        }
}

static int keeper_refresh_shelf(Keeper *keeper, Shelf *shelf, Error *error) {
    _cleanup_free_ char *path = xasprintf("%s/%s", keeper->root, shelf->name);

    /* The number stays the same for as long as the path leads to the same folder. */
    int watch = inotify_add_watch(keeper->inotify_fd, path, WATCHED_EVENTS);
    if (watch < 0 || watch != shelf->watch) {
        if (shelf->watch >= 0)
            inotify_rm_watch(keeper->inotify_fd, TAKE_FD(shelf->watch));

        int r = shelf_read_folder(shelf, keeper->root, keeper->refreshed);
        if (r < 0)
            return error_set(error, r, "cannot read %s: %m", path);
        shelf->watch = watch;
    }
    shelf_read_journals(shelf, keeper->root, keeper->refreshed);
    return 0;
}

int keeper_refresh(Keeper *keeper, Error *error) {
    StoreClock now = store_clock_now();
    Shelf *shelf;

    keeper_take_events(keeper);

    int r = keeper_lock(keeper, error);
    if (r >= 0)
        r = keeper_find_shelves(keeper, error);

    bool ours = r >= 0;
    LL_FOREACH(keeper->shelves, shelf) {
        int k = ours ? keeper_refresh_shelf(keeper, shelf, error) : 0;

        r = k < 0 ? k : r;
        shelf_sort(shelf);
    }
    keeper->refreshed = now;
    return r;
}

static int keeper_evict(Keeper *keeper, Eviction eviction, Error *error) {
    bool finished = eviction.window->state == WINDOW_STATE_FINISHED;
    _cleanup_free_ char *path =
        window_path(keeper->root, eviction.shelf->name, eviction.window->start_wall,
                    window_kind(eviction.window->state));
    PerfSummary summary;

    /* A name alone does not prove that the file is ours. */
    int r = perf_summary_read_at(AT_FDCWD, path, &summary);
    if (r == -EMFILE || r == -ENFILE)
        return error_set(error, r, "cannot check %s before removing it: %m", path);

    if (r < 0 && (finished || r != -ENODATA))
        log_debug("leaving %s alone: it is not a file of tacho's", path);
    else if (unlink(path) == 0) {
        log_debug("removed %s, as %s= asks", path, eviction.rule);
        keeper->free += window_use(eviction.window);
    } else if (errno == EPERM)
        log_warning("leaving %s alone: it is protected against removal", path);
    else if (errno != ENOENT)
        return error_set_errno(error, "cannot remove %s: %m", path);

    shelf_remove(eviction.shelf, eviction.window);
    return 0;
}

/* A journal and its finished file exist side by side for a moment. */
static uint64_t keeper_room_to_finish(const Keeper *keeper) {
    uint64_t room = 0;
    Shelf *shelf;

    LL_FOREACH(keeper->shelves, shelf)
        U64MAP_FOREACH(entry, &shelf->journals)
            room = MAX(room, window_use(entry->pointer));
    return room + HEADROOM;
}

static int keeper_make_room(Keeper *keeper, Error *error) {
    struct statvfs st;
    int r = 0;

    if (fstatvfs(keeper->lock_fd, &st) < 0)
        return error_set_errno(error, "cannot measure the file system of %s: %m", keeper->root);

    /* Some file systems, such as ramfs, have no size. */
    uint64_t size = st.f_blocks > 0 ? (uint64_t)st.f_blocks * st.f_frsize : INT64_MAX;
    keeper->free = st.f_blocks > 0 ? (uint64_t)st.f_bavail * st.f_frsize : size;
    keeper->max_use = quota_bytes(keeper->rules.max_use, size);
    keeper_need_shelf(keeper, INCIDENTS_NAME)->rules.max_use =
        quota_bytes(keeper->rules.incidents_max_use, size) ?: 1;
    uint64_t keep_free =
        MAX(quota_bytes(keeper->rules.keep_free, size), keeper_room_to_finish(keeper));

    /* What is freed is counted, not measured: file systems are slow to admit it. */
    while (r >= 0) {
        StoreSpace space = {keeper->max_use, keep_free, keeper->free};
        Eviction eviction = retention_pick(keeper->shelves, space, store_clock_now());

        if (!eviction.window)
            break;
        r = keeper_evict(keeper, eviction, error);
    }
    return r;
}

static int keeper_recover_window(Keeper *keeper, Shelf *shelf, StoredWindow *window, Error *error) {
    _cleanup_free_ char *path =
        window_path(keeper->root, shelf->name, window->start_wall, WINDOW_JOURNAL);

    _cleanup_close_ int fd = window_claim(path);
    if (fd == -ENOENT || fd == -EWOULDBLOCK)
        return 0;
    if (fd < 0)
        return error_set(error, fd, "cannot open %s: %m", path);

    int r = window_finish(keeper->root, shelf->name, window->start_wall, fd, shelf->rules.compress,
                          error);
    if (r == -EBADMSG || r == -EMEDIUMTYPE) {
        log_warning("%s; keeping its journal as it is", error->message);
        window->state = WINDOW_STATE_DAMAGED;
        return 0;
    }
    if (r >= 0 && window->size > 0)
        log_info("recovered %s", path);
    return r;
}

/* A failed attempt changes the folder, which would set off the next one at once. */
static int keeper_recover(Keeper *keeper, Error *error) {
    Shelf *shelf;

    if (clock_now() >= keeper->recover_after) {
        keeper->recover_after = 0;
        LL_FOREACH(keeper->shelves, shelf)
            U64MAP_FOREACH(entry, &shelf->journals) {
                StoredWindow *window = entry->pointer;

                if (window->state == WINDOW_STATE_ABANDONED &&
                    keeper_recover_window(keeper, shelf, window, &keeper->recover_error) < 0)
                    keeper->recover_after = clock_now() + RECOVER_RETRY;
            }
    }
    if (keeper->recover_after == 0)
        return 0;
    return error_set(error, -EAGAIN, "%s; its journal is kept for later",
                     keeper->recover_error.message);
}

int keeper_tidy(Keeper *keeper, Error *error) {
    int r = keeper_refresh(keeper, error);

    if (keeper->lock_fd < 0)
        return r;

    int evicted = keeper_make_room(keeper, error);
    int recovered = keeper_recover(keeper, error);
    return MIN(r, MIN(evicted, recovered));
}
