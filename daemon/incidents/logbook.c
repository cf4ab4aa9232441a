#include "daemon/incidents/logbook.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/output-file.h"
#include "common/text.h"
#include "config/settings.h"
#include "daemon/store/window-file.h"

#define LOGBOOK_SIZE_MAX (256 * MIB)

static void entry_free(LogbookEntry *entry) {
    free(entry->trigger);
    free(entry->reason);
    free(entry->recording);
    free(entry->boot_id);
    json_decref(entry->readings);
    free(entry);
}

void logbook_done(Logbook *logbook) {
    for (size_t i = 0; i < logbook->n_entries; i++)
        entry_free(logbook->entries[i]);
    free(logbook->entries);
    u64map_done(&logbook->by_start);
    *logbook = (Logbook){};
}

const LogbookEntry *logbook_find(const Logbook *logbook, uint64_t since_wall) {
    return u64map_get_pointer(&logbook->by_start, since_wall);
}

static LogbookEntry *logbook_append(Logbook *logbook, const LogbookEntry *entry) {
    LogbookEntry *copy = xmemdup(entry, sizeof(*entry));

    u64map_put_pointer(&logbook->by_start, copy->since_wall, copy);
    return *ARRAY_APPEND(logbook->entries, logbook->n_entries) = copy;
}

LogbookEntry *logbook_add(Logbook *logbook, LogbookEntry entry) {
    entry.since_wall -= entry.since_wall % NSEC_PER_MSEC;
    while (logbook_find(logbook, entry.since_wall))
        entry.since_wall -= NSEC_PER_MSEC;
    return logbook_append(logbook, &entry);
}

uint64_t *logbook_firings(const Logbook *logbook, const char *trigger, size_t *ret_n) {
    uint64_t *firings = nullptr;

    *ret_n = 0;
    for (size_t i = 0; i < logbook->n_entries; i++)
        if (strcasecmp(logbook->entries[i]->trigger, trigger) == 0)
            *ARRAY_APPEND(firings, *ret_n) = logbook->entries[i]->fired_wall;
    return firings;
}

void logbook_prune(Logbook *logbook, uint64_t oldest_stored_wall, uint64_t now_wall,
                   uint64_t cooldown) {
    size_t n = 0;

    for (size_t i = 0; i < logbook->n_entries; i++) {
        LogbookEntry *entry = logbook->entries[i];

        if (entry->closed && entry->since_wall < oldest_stored_wall &&
            now_wall > entry->fired_wall &&
            now_wall - entry->fired_wall > MAX(cooldown, NSEC_PER_DAY)) {
            u64map_remove(&logbook->by_start, entry->since_wall);
            entry_free(entry);
        } else
            logbook->entries[n++] = entry;
    }
    logbook->n_entries = n;
}

char *logbook_format(const Logbook *logbook) {
    _cleanup_json_ json_t *entries = json_array();

    for (size_t i = 0; i < logbook->n_entries; i++) {
        const LogbookEntry *entry = logbook->entries[i];

        json_array_append_new(
            entries,
            json_pack("{ss so ss so sI sI sI sI sb sO*}", "trigger", entry->trigger, "reason",
                      text_to_json(entry->reason), "recording", entry->recording, "boot_id",
                      text_to_json(entry->boot_id), "fired", (json_int_t)entry->fired_wall, "since",
                      (json_int_t)entry->since_wall, "until", (json_int_t)entry->until_wall,
                      "frequency", (json_int_t)entry->frequency, "closed", entry->closed,
                      "readings", entry->readings));
    }
    return must_allocate(json_dumps(entries, JSON_COMPACT));
}

static bool logbook_take_json(Logbook *logbook, json_t *object) {
    const char *trigger, *reason, *recording, *boot_id;
    json_int_t fired, since, until, frequency;
    json_t *readings = nullptr;
    int closed;

    if (json_unpack(object, "{ss ss ss ss sI sI sI sI sb s?o}", "trigger", &trigger, "reason",
                    &reason, "recording", &recording, "boot_id", &boot_id, "fired", &fired, "since",
                    &since, "until", &until, "frequency", &frequency, "closed", &closed, "readings",
                    &readings) < 0)
        return false;

    logbook_append(logbook, &(LogbookEntry){xstrdup(trigger), xstrdup(reason), xstrdup(recording),
                                            xstrdup(boot_id), json_incref(readings), fired, since,
                                            until, frequency, closed});
    return true;
}

static char *logbook_path(const char *root) {
    return xasprintf("%s/" INCIDENTS_NAME "/.logbook.json", root);
}

int logbook_load(Logbook *logbook, const char *root, Error *error) {
    _cleanup_free_ char *path = logbook_path(root);
    _cleanup_(buffer_done) Buffer text = {};
    json_t *object;
    size_t i;

    int r = io_read_file(AT_FDCWD, path, LOGBOOK_SIZE_MAX, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : error_set(error, r, "cannot read %s: %m", path);

    _cleanup_json_ json_t *entries = json_loadb((char *)text.data, text.size, 0, nullptr);
    bool whole = json_is_array(entries);
    json_array_foreach(entries, i, object)
        whole &= logbook_take_json(logbook, object);
    return whole ? 0 : error_set(error, -EBADMSG, "%s is damaged", path);
}

int logbook_store(const char *text, const char *root, Error *error) {
    _cleanup_(output_file_done) OutputFile file = OUTPUT_FILE_INIT;
    _cleanup_free_ char *path = logbook_path(root);

    int r = shelf_folder_make(root, INCIDENTS_NAME, error);
    if (r >= 0)
        r = output_file_open(&file, path, error);
    if (r < 0)
        return r;

    r = io_write_all(file.fd, text, strlen(text));
    if (r >= 0 && fsync(file.fd) < 0)
        r = negative_errno();
    if (r < 0)
        return io_write_error(error, r, "cannot write %s", path);
    return output_file_commit(&file, error);
}
