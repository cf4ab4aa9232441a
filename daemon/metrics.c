#include "daemon/metrics.h"

#include <sys/stat.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/log.h"
#include "common/output-file.h"
#include "common/text.h"
#include "daemon/metrics-text.h"
#include "daemon/status.h"
#include "daemon/timer.h"
#include "daemon/worker.h"

/* Time for the store to be read, so that the first figures are not zeros. */
#define FIRST_DELAY NSEC_PER_SEC

struct Metrics {
    Manager *manager;
    sd_event_source *timer;
    Worker *worker;
    Error error; /* of the last write that is over */

    /* While `writing`, the rest is the thread's. */
    bool writing;
    char *path, *text; /* nullptr: no file is wanted */
    char *written;     /* the file that is there */
    Error outcome;
};

static int file_replace(const char *path, const char *text, Error *error) {
    _cleanup_(output_file_done) OutputFile file = OUTPUT_FILE_INIT;

    int r = output_file_open(&file, path, error);
    if (r < 0)
        return r;

    /* node_exporter runs as another user, and the figures name no process. */
    r = fchmod(file.fd, 0644) < 0 ? negative_errno() : io_write_all(file.fd, text, strlen(text));
    if (r < 0)
        return io_write_error(error, r, "cannot write '%s'", path);
    return output_file_commit(&file, error);
}

static void file_remove(Metrics *metrics) {
    if (metrics->written)
        unlink(metrics->written);
    free(TAKE_PTR(metrics->written));
}

static void write_run(void *userdata) {
    Metrics *metrics = userdata;

    metrics->outcome = (Error){};
    if (!metrics->path || (metrics->written && !streq(metrics->written, metrics->path)))
        file_remove(metrics);
    if (!metrics->path)
        return;

    if (file_replace(metrics->path, metrics->text, &metrics->outcome) < 0)
        error_prefix(&metrics->outcome, "MetricsFile=");
    else if (!metrics->written)
        metrics->written = TAKE_PTR(metrics->path);
}

static void write_done(void *userdata) {
    Metrics *metrics = userdata;

    if (*metrics->outcome.message && !*metrics->error.message)
        log_warning("%s", metrics->outcome.message);
    else if (!*metrics->outcome.message && *metrics->error.message && metrics->text)
        log_info("MetricsFile=: written again");
    metrics->error = metrics->outcome;

    free(TAKE_PTR(metrics->path));
    free(TAKE_PTR(metrics->text));
    metrics->writing = false;
}

static char *manager_to_text(Manager *manager) {
    _cleanup_json_ json_t *status = status_to_json(manager);
    json_t *recording;
    size_t i;

    json_array_foreach(json_object_get(status, "recordings"), i, recording) {
        const char *name = json_string_value(json_object_get(recording, "name"));
        const Rolling *rolling = rolling_find(&manager->context, name);

        if (rolling_is_sampling(rolling))
            json_object_set_new(recording, "topdown", recording_topdown(rolling->recording));
    }
    return metrics_text(status);
}

static int on_timer(sd_event_source *timer, uint64_t now, void *userdata) {
    Metrics *metrics = userdata;
    Manager *manager = metrics->manager;
    const char *path = manager->settings.metrics_file;

    /* A stalled disk holds up one write, and no queue forms behind it. */
    if (path || metrics->writing)
        timer_set(timer, manager->settings.metrics_interval);
    if (metrics->writing || (!path && !metrics->written && !*metrics->error.message))
        return 0;

    int r = metrics->worker ? 0 : worker_new(manager->context.loop, "metrics", &metrics->worker);
    if (r < 0) {
        log_error_errno(r, "cannot start a thread for MetricsFile=: %m");
        return 0;
    }

    if (path) {
        metrics->path = xstrdup(path);
        metrics->text = manager_to_text(manager);
    }
    metrics->writing = true;
    worker_submit(metrics->worker, write_run, write_done, metrics);
    return 0;
}

Metrics *metrics_new(Manager *manager) {
    Metrics *metrics = NEW(Metrics, 1);

    metrics->manager = manager;
    metrics->timer = timer_new(manager->context.loop, NSEC_PER_SEC / 4, on_timer, metrics);
    metrics_configure(metrics);
    return metrics;
}

void metrics_free(Metrics *metrics) {
    if (!metrics)
        return;

    worker_free(metrics->worker);
    file_remove(metrics);
    sd_event_source_disable_unref(metrics->timer);
    free(metrics);
}

void metrics_configure(Metrics *metrics) {
    if (metrics->manager->settings.metrics_file || metrics->worker)
        timer_set(metrics->timer, FIRST_DELAY);
}

const Error *metrics_error(const Metrics *metrics) {
    return &metrics->error;
}
