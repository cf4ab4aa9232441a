#include "collectors/pmu/tracepoint.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mount.h>

#include "common/alloc.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "config/value.h"

#define TRACEFS "/sys/kernel/tracing"
#define TRACEFS_FILE_MAX (16 * MIB)

/* A mount that is attached nowhere leaves the host as it was, and ends with its descriptor. */
static int tracefs_mount(void) {
    _cleanup_close_ int context = fsopen("tracefs", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

/* Where the host has not mounted tracefs, root gets a mount of its own. That lasts as long as the
 * process, since the daemon gives up the right to make another. */
static int tracefs_find(const char **ret, Error *error) {
    static char own_mount[32];

    _cleanup_close_ int fd = sysroot_open(O_RDONLY, TRACEFS "/events/header_page");
    if (fd < 0 && fd != -ENOENT)
        return error_set(error, fd,
                         "cannot read the tracepoints in " TRACEFS ": %m; run as root or with "
                         "CAP_DAC_READ_SEARCH");

    if (fd < 0 && !*own_mount && sysroot_is_live() && geteuid() == 0) {
        int mount_fd = tracefs_mount();
        if (mount_fd >= 0)
            snprintf(own_mount, sizeof(own_mount), "/proc/self/fd/%d", mount_fd);
    }
    if (fd < 0 && !*own_mount)
        return error_set(error, fd,
                         "tracepoints need tracefs; run 'mount -t tracefs tracefs " TRACEFS "'");

    *ret = fd >= 0 ? TRACEFS : own_mount;
    return 0;
}

int tracepoint_check(Error *error) {
    const char *tracefs;

    return tracefs_find(&tracefs, error);
}

static void system_search(const char *tracefs, const char *system, const char *pattern,
                          EventList *into) {
    _cleanup_(strv_freep) char **names = nullptr;

    sysroot_list(&names, "%s/events/%s", tracefs, system);
    STRV_FOREACH(name, names) {
        uint64_t id;

        if (fnmatch(pattern, *name, 0) == 0 &&
            sysroot_read_u64(&id, "%s/events/%s/%s/id", tracefs, system, *name) >= 0)
            *ARRAY_APPEND(into->events, into->n_events) = (Event){
                .name = xasprintf("%s:%s", system, *name),
                .tracepoint = xasprintf("%s/%s", system, *name),
                .attr = {.type = PERF_TYPE_TRACEPOINT, .config = id},
            };
    }
}

static int tracepoint_unknown(const char *tracefs, const char *system, const char *name,
                              Error *error) {
    _cleanup_free_ char *typed = xasprintf("%s:%s", system, name), *all = nullptr;
    Suggestion suggestion = {.typed = typed};

    sysroot_read(&all, "%s/available_events", tracefs);
    for (char *rest = all; rest;)
        suggestion_consider(&suggestion, strsep(&rest, "\n"));
    if (suggestion.best)
        return suggestion_refuse(&suggestion, "tracepoint", error);
    return error_set(error, -ENOENT,
                     "unknown tracepoint '%.100s'; " TRACEFS "/available_events lists them", typed);
}

int tracepoint_find(const char *system, const char *name, EventList *into, Error *error) {
    const char *tracefs = nullptr;
    _cleanup_(strv_freep) char **systems = nullptr;
    size_t before = into->n_events;

    int r = tracefs_find(&tracefs, error);
    if (r < 0)
        return r;

    sysroot_list(&systems, "%s/events", tracefs);
    STRV_FOREACH(known, systems)
        if (fnmatch(system, *known, 0) == 0)
            system_search(tracefs, *known, name, into);
    return into->n_events > before ? 0 : tracepoint_unknown(tracefs, system, name, error);
}

/* Appends a file after its length, an integer of `width` bytes. */
static int put_file(const char *tracefs, const char *path, size_t width, Buffer *into,
                    Error *error) {
    _cleanup_close_ int fd = sysroot_open(O_RDONLY, "%s/%s", tracefs, path);
    _cleanup_(buffer_done) Buffer text = {};

    int r = fd < 0 ? fd : io_read_rest(fd, TRACEFS_FILE_MAX, &text);
    if (r < 0)
        return error_set(error, r, "cannot read %s in tracefs: %m", path);

    if (width == sizeof(uint32_t))
        buffer_put_u32(into, text.size);
    else
        buffer_put_u64(into, text.size);
    buffer_put(into, text.data, text.size);
    return 0;
}

static int put_preamble(const char *tracefs, Buffer *into, Error *error) {
    buffer_put_string(into, "\x17\x08\x44tracing0.6");
    buffer_put_u8(into, BYTE_ORDER == BIG_ENDIAN);
    buffer_put_u8(into, sizeof(long));
    buffer_put_u32(into, getpagesize());

    buffer_put_string(into, "header_page");
    int r = put_file(tracefs, "events/header_page", sizeof(uint64_t), into, error);
    if (r < 0)
        return r;

    buffer_put_string(into, "header_event");
    return put_file(tracefs, "events/header_event", sizeof(uint64_t), into, error);
}

/* Readers do not mind a system that comes twice, so each format gets an entry of its own. */
static int put_formats(const char *tracefs, char *const *tracepoints, Buffer *into, Error *error) {
    buffer_put_u32(into, 0); /* of ftrace's own events */
    buffer_put_u32(into, strv_length(tracepoints));

    STRV_FOREACH(tracepoint, tracepoints) {
        _cleanup_free_ char *path = xasprintf("events/%s/format", *tracepoint);

        buffer_put(into, *tracepoint, strcspn(*tracepoint, "/"));
        buffer_put_u8(into, '\0');
        buffer_put_u32(into, 1);

        int r = put_file(tracefs, path, sizeof(uint64_t), into, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static void put_tables(const char *tracefs, Buffer *into) {
    static const char pointer[] = "field:const char *";

    /* The kernel's constant strings are many, and serve only a field that points at one. */
    bool wants_strings = memmem(into->data, into->size, pointer, strlen(pointer));

    buffer_put_u32(into, 0); /* kallsyms */
    if (!wants_strings || put_file(tracefs, "printk_formats", sizeof(uint32_t), into, nullptr) < 0)
        buffer_put_u32(into, 0);
    buffer_put_u64(into, 0); /* command names, which the records give */
}

int event_list_tracing_data(const EventList *list, Buffer *into, Error *error) {
    const char *tracefs = nullptr;
    _cleanup_(strv_freep) char **tracepoints = nullptr;
    _cleanup_(buffer_done) Buffer data = {};

    for (size_t i = 0; i < list->n_events; i++)
        if (list->events[i].tracepoint && !strv_contains(tracepoints, list->events[i].tracepoint))
            strv_append(&tracepoints, list->events[i].tracepoint);
    if (!tracepoints)
        return 0;

    int r = tracefs_find(&tracefs, error);
    if (r >= 0)
        r = put_preamble(tracefs, &data, error);
    if (r >= 0)
        r = put_formats(tracefs, tracepoints, &data, error);
    if (r < 0)
        return r;

    put_tables(tracefs, &data);
    buffer_put(into, data.data, data.size);
    return 0;
}
