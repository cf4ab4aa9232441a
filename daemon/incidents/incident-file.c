#include "daemon/incidents/incident-file.h"

#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/notes.h"
#include "common/text.h"
#include "daemon/status.h"
#include "daemon/store/excerpt.h"
#include "daemon/store/window-file.h"

typedef struct Cut {
    char **paths;
    FinishOptions options;
} Cut;

void incident_put_remark(const LogbookEntry *entry, Buffer *notes) {
    _cleanup_free_ char *message = xasprintf("%s: %s", entry->trigger, entry->reason);
    _cleanup_json_ json_t *remark =
        json_pack("{ss so ss so so sO*}", "kind", "trigger", "message", text_to_json(message),
                  "trigger", entry->trigger, "reason", text_to_json(entry->reason), "fired",
                  wall_to_json(entry->fired_wall), "readings", entry->readings);

    note_put_json(notes, NOTE_REMARK, 0, remark);
}

static void on_warning(void *userdata, const char *message) {
    log_warning("an incident is incomplete: %s", message);
}

static int cut_produce(void *userdata, int out_fd, FinishResult *ret, Error *error) {
    const Cut *cut = userdata;

    return finish_files(cut->paths, &cut->options, out_fd, ret, error);
}

int incident_file_save(const char *root, const LogbookEntry *entry, const WindowList *windows,
                       const Buffer *notes, Error *error) {
    _cleanup_(excerpt_done) Excerpt excerpt = {};

    excerpt_open(&excerpt, root, windows, entry->since_wall, entry->until_wall);
    const ExcerptBoot *boot = excerpt_find_boot(&excerpt, entry->boot_id);
    if (!boot && excerpt.n_unreadable > 0)
        return error_set(error, -EIO, "%s", excerpt.unreadable.message);
    if (!boot)
        return error_set(error, -ENODATA,
                         "the recording %s has nothing of that time; see 'tacho status'",
                         entry->recording);
    if (excerpt.n_unreadable > 0)
        on_warning(nullptr, excerpt.unreadable.message);

    _cleanup_free_ char **paths = excerpt_paths(&excerpt, boot);
    Cut cut = {paths,
               {.compress = true,
                .since_wall = entry->since_wall,
                .until_wall = entry->until_wall,
                .notes = notes,
                .warn = on_warning}};

    /* A file of that name is this incident, saved just before a crash. */
    int r = window_publish(root, INCIDENTS_NAME, entry->since_wall, cut_produce, &cut, error);
    return r == -EEXIST ? 0 : r;
}
