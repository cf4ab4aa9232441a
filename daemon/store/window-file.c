#include "daemon/store/window-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/io.h"

#define STAMP_FORMAT "%Y%m%dT%H%M%S."
#define NAME_SIZE 64

static const char *const suffixes[] = {
    [WINDOW_FINISHED] = ".perf.data",
    [WINDOW_JOURNAL] = ".journal",
    [WINDOW_PARTIAL] = ".partial",
};

static const char *window_name(uint64_t start_wall, WindowFileKind kind,
                               char name[static NAME_SIZE]) {
    time_t seconds = (time_t)(start_wall / NSEC_PER_SEC);
    struct tm tm;

    size_t n = strftime(name, NAME_SIZE, STAMP_FORMAT, gmtime_r(&seconds, &tm));
    snprintf(name + n, NAME_SIZE - n, "%03" PRIu64 "Z%s", start_wall % NSEC_PER_SEC / NSEC_PER_MSEC,
             suffixes[kind]);
    return name;
}

char *window_path(const char *root, const char *shelf, uint64_t start_wall, WindowFileKind kind) {
    char name[NAME_SIZE];

    return xasprintf("%s/%s/%s", root, shelf, window_name(start_wall, kind, name));
}

/* A name is ours only if we would spell it the same. */
bool window_name_parse(const char *name, uint64_t *ret_start_wall, WindowFileKind *ret_kind) {
    char ours[NAME_SIZE];
    struct tm tm = {};

    const char *rest = strptime(name, STAMP_FORMAT, &tm);
    if (!rest)
        return false;

    uint64_t start =
        (uint64_t)timegm(&tm) * NSEC_PER_SEC + strtoull(rest, nullptr, 10) * NSEC_PER_MSEC;
    for (WindowFileKind kind = 0; kind < ELEMENTSOF(suffixes); kind++)
        if (start <= INT64_MAX && streq(name, window_name(start, kind, ours))) {
            *ret_start_wall = start;
            *ret_kind = kind;
            return true;
        }
    return false;
}

/* The mark repeats the folder's name, so an operator's copy of the folder does not carry it. */
static char *shelf_mark_path(const char *root, const char *shelf) {
    return xasprintf("%s/%s/.tacho-%s", root, shelf, shelf);
}

bool shelf_folder_is_marked(const char *root, const char *shelf) {
    _cleanup_free_ char *mark = shelf_mark_path(root, shelf);

    return access(mark, F_OK) == 0;
}

int shelf_folder_make(const char *root, const char *shelf, Error *error) {
    _cleanup_free_ char *folder = xasprintf("%s/%s", root, shelf);
    _cleanup_free_ char *mark = shelf_mark_path(root, shelf);

    if (access(mark, F_OK) == 0)
        return 0;

    int r = io_make_folder(root, 0700);
    if (r >= 0)
        r = io_make_folder(folder, 0750);
    if (r >= 0 && mknod(mark, S_IFREG | 0640, 0) < 0 && errno != EEXIST)
        r = negative_errno();
    return r < 0 ? io_write_error(error, r, "cannot create %s", folder) : 0;
}

/* The group may read only where the owner has opened the store to it, and to nobody else. */
static mode_t window_mode(const char *root) {
    struct stat st;

    return stat(root, &st) == 0 && (st.st_mode & (S_IRGRP | S_IRWXO)) == S_IRGRP ? 0640 : 0600;
}

static int create_locked(const char *path, int flags, mode_t mode) {
    for (;;) {
        _cleanup_close_ int fd =
            open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, mode);
        struct stat st;

        if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &st) < 0)
            return negative_errno();

        /* Before it was locked, the store may have cleared it away as a leftover. */
        if (st.st_nlink > 0)
            return TAKE_FD(fd);
    }
}

int window_claim(const char *path) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    return st.st_nlink > 0 ? TAKE_FD(fd) : -ENOENT;
}

static bool window_is_finished(const char *root, const char *shelf, uint64_t start_wall) {
    _cleanup_free_ char *path = window_path(root, shelf, start_wall, WINDOW_FINISHED);
    struct stat st;

    return lstat(path, &st) == 0;
}

static int shelf_folder_sync(const char *root, const char *shelf) {
    _cleanup_free_ char *folder = xasprintf("%s/%s", root, shelf);
    _cleanup_close_ int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? negative_errno() : 0;
}

int window_begin(const char *root, const char *shelf, uint64_t *start_wall, Error *error) {
    int r = shelf_folder_make(root, shelf, error);
    if (r < 0)
        return r;

    for (;; *start_wall += NSEC_PER_MSEC) {
        _cleanup_free_ char *path = window_path(root, shelf, *start_wall, WINDOW_JOURNAL);
        _cleanup_close_ int fd = window_is_finished(root, shelf, *start_wall)
                                     ? -EEXIST
                                     : create_locked(path, O_EXCL, window_mode(root));
        if (fd == -EEXIST)
            continue;

        r = fd < 0 ? fd : shelf_folder_sync(root, shelf);
        if (r < 0)
            return io_write_error(error, r, "cannot create a window in %s/%s", root, shelf);
        return TAKE_FD(fd);
    }
}

/* The time of the file is the end of the window, so that the store need not open it to know. */
static int partial_commit(int fd, uint64_t end_wall, const char *from, const char *to) {
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {(time_t)(end_wall / NSEC_PER_SEC), (long)(end_wall % NSEC_PER_SEC)},
    };

    return futimens(fd, times) < 0 || fsync(fd) < 0 || rename(from, to) < 0 ? negative_errno() : 0;
}

int window_publish(const char *root, const char *shelf, uint64_t start_wall, WindowProducer produce,
                   void *userdata, Error *error) {
    _cleanup_free_ char *partial = window_path(root, shelf, start_wall, WINDOW_PARTIAL);
    _cleanup_free_ char *path = window_path(root, shelf, start_wall, WINDOW_FINISHED);
    FinishResult result;

    int r = shelf_folder_make(root, shelf, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = create_locked(partial, O_TRUNC, window_mode(root));
    if (fd < 0)
        return io_write_error(error, fd, "cannot create %s", partial);

    if (window_is_finished(root, shelf, start_wall))
        r = error_set(error, -EEXIST, "%s exists already", path);
    else if ((r = produce(userdata, fd, &result, error)) < 0)
        error_prefix(error, "cannot finish %s", path);
    else if ((r = partial_commit(fd, result.end_wall, partial, path)) < 0 ||
             (r = shelf_folder_sync(root, shelf)) < 0)
        io_write_error(error, r, "cannot finish %s", path);

    if (r < 0)
        unlink(partial);
    return r;
}

typedef struct JournalSource {
    int fd;
    FinishOptions options;
} JournalSource;

static int produce_from_journal(void *userdata, int out_fd, FinishResult *ret, Error *error) {
    const JournalSource *source = userdata;

    return finish_journal(source->fd, &source->options, out_fd, ret, error);
}

int window_finish(const char *root, const char *shelf, uint64_t start_wall, int journal_fd,
                  bool compress, Error *error) {
    _cleanup_free_ char *journal = window_path(root, shelf, start_wall, WINDOW_JOURNAL);
    JournalSource source = {journal_fd, {.compress = compress}};
    struct stat st;

    /* An empty one must go even when the disk has no room to try. */
    int r = fstat(journal_fd, &st) == 0 && st.st_size == 0
                ? -ENODATA
                : window_publish(root, shelf, start_wall, produce_from_journal, &source, error);

    /* The name was free when the window began, so a file there is this window, finished just
     * before a crash. */
    if (r < 0 && r != -ENODATA && r != -EEXIST)
        return r;
    if (unlink(journal) < 0 && errno != ENOENT)
        return error_set_errno(error, "cannot remove %s: %m", journal);
    return 0;
}
