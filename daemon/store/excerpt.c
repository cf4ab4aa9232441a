#include "daemon/store/excerpt.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/perfdata/notes.h"
#include "common/perfdata/reader.h"
#include "common/text.h"
#include "daemon/store/window-file.h"

static int file_open(ExcerptFile *file, const char *root, const ListedWindow *window) {
    if (window->state != WINDOW_STATE_FINISHED) {
        _cleanup_free_ char *journal =
            window_path(root, window->shelf, window->start_wall, WINDOW_JOURNAL);

        file->fd = open(journal, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (file->fd >= 0) {
            file->path = xasprintf("/proc/self/fd/%d", file->fd);
            return perf_summary_read(file->fd, &file->summary);
        }
        if (errno != ENOENT)
            return negative_errno();
    }

    file->path = window_path(root, window->shelf, window->start_wall, WINDOW_FINISHED);
    return perf_summary_read_at(AT_FDCWD, file->path, &file->summary);
}

static void file_done(ExcerptFile *file) {
    closep(&file->fd);
    free(file->path);
}

ExcerptBoot *excerpt_find_boot(const Excerpt *excerpt, const char *id) {
    for (size_t i = excerpt->n_boots; i-- > 0;)
        if (streq(excerpt->boots[i].id, id))
            return &excerpt->boots[i];
    return nullptr;
}

static void excerpt_add(Excerpt *excerpt, const ExcerptFile *file) {
    ExcerptBoot *boot = excerpt_find_boot(excerpt, file->summary.boot_id);

    if (!boot) {
        boot = ARRAY_APPEND(excerpt->boots, excerpt->n_boots);
        memcpy(boot->id, file->summary.boot_id, sizeof(boot->id));
        boot->start_wall = UINT64_MAX;
    }
    boot->start_wall = MIN(boot->start_wall, file->summary.start_wall);
    boot->end_wall = MAX(boot->end_wall, file->summary.end_wall);
    *ARRAY_APPEND(excerpt->files, excerpt->n_files) = *file;
}

void excerpt_open(Excerpt *excerpt, const char *root, const WindowList *list, uint64_t since_wall,
                  uint64_t until_wall) {
    *excerpt = (Excerpt){};

    for (size_t i = 0; i < list->n_windows; i++) {
        const ListedWindow *window = &list->windows[i];
        ExcerptFile file = {.fd = -1};

        int r = file_open(&file, root, window);
        if (r >= 0 && file.summary.end_wall > since_wall && file.summary.start_wall < until_wall) {
            excerpt_add(excerpt, &file);
            continue;
        }

        /* One that was evicted meanwhile, or has not begun, simply leaves a gap. */
        if (r < 0 && r != -ENOENT && r != -ENODATA) {
            _cleanup_free_ char *path =
                window_path(root, window->shelf, window->start_wall, window_kind(window->state));

            excerpt->n_unreadable++;
            if (r == -EMEDIUMTYPE)
                error_format(&excerpt->unreadable, r, "%s is damaged, or not tacho's", path);
            else
                error_format(&excerpt->unreadable, r, "cannot read %s: %m", path);
        }
        file_done(&file);
    }
}

void excerpt_done(Excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->n_files; i++)
        file_done(&excerpt->files[i]);
    free(excerpt->files);
    free(excerpt->boots);
    *excerpt = (Excerpt){};
}

char **excerpt_paths(const Excerpt *excerpt, const ExcerptBoot *boot) {
    char **paths = NEW(char *, excerpt->n_files + 1), **next = paths;

    for (size_t i = 0; i < excerpt->n_files; i++)
        if (streq(excerpt->files[i].summary.boot_id, boot->id))
            *next++ = excerpt->files[i].path;
    return paths;
}

static char *file_start_reason(const ExcerptFile *file) {
    _cleanup_(reader_freep) Reader *reader = nullptr;
    size_t offset = 0;
    Error error;
    Note note;

    if (reader_open(file->path, &reader, &error) < 0)
        return nullptr;

    while (note_next(reader_notes(reader), &offset, &note) > 0) {
        _cleanup_json_ json_t *remark = note.type == NOTE_REMARK ? note_to_json(&note) : nullptr;
        const char *kind, *message;

        if (json_unpack(remark, "{s:s, s:s}", "kind", &kind, "message", &message) == 0 &&
            streq(kind, REMARK_STARTED))
            return xstrdup(message);
    }
    return nullptr;
}

char *excerpt_start_reason(const Excerpt *excerpt, uint64_t start_wall) {
    for (size_t i = 0; i < excerpt->n_files; i++) {
        uint64_t start = excerpt->files[i].summary.start_wall;

        if (MAX(start, start_wall) - MIN(start, start_wall) < NSEC_PER_MSEC)
            return file_start_reason(&excerpt->files[i]);
    }
    return nullptr;
}
