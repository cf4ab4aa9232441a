#include <utlist.h>

#include "collectors/host/namespaces.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"
#include "daemon/control/delivery.h"
#include "daemon/timer.h"

#define PROGRESS_INTERVAL NSEC_PER_SEC

struct Capture {
    Control *control;
    VarlinkCall *call; /* nullptr once its client is gone */
    uint64_t id;
    uid_t owner;
    bool compress;

    /* A client that attaches a file gets the journal in it and finishes that itself, so that it
     * keeps what was recorded even if the daemon is killed. */
    bool attached, unusable;
    int journal_fd; /* the disk thread's while recording */

    Recording *recording;
    uint64_t started, deadline;
    sd_event_source *timer;
    Error problem; /* why it ended early */
    Capture *next;
};

static void capture_free(void *userdata) {
    _cleanup_free_ Capture *capture = userdata;

    capture->control->n_captures--;
    manager_job_end(capture->control->manager);
}

static void capture_stop(Capture *capture, const char *problem) {
    if (problem && !*capture->problem.message)
        error_format(&capture->problem, 0, "%s", problem);
    timer_stop(capture->timer);
    recording_stop(capture->recording);
}

static int sink_open(void *userdata, uint64_t start_wall, Error *error) {
    Capture *capture = userdata;

    int r = delivery_prepare_file(&capture->journal_fd, error);
    capture->unusable = r < 0;
    if (r < 0)
        closep(&capture->journal_fd);
    return r < 0 ? r : capture->journal_fd;
}

static int sink_close(void *userdata, int journal_fd, Error *error) {
    Capture *capture = userdata;

    if (capture->attached)
        closep(&capture->journal_fd);
    return 0;
}

static void capture_put_problem(const Capture *capture, json_t *reply) {
    if (*capture->problem.message)
        json_object_set_new(reply, "problem", text_to_json(capture->problem.message));
}

static int capture_produce(void *userdata, int out_fd, json_t *reply, Error *error) {
    const Capture *capture = userdata;
    FinishOptions options = {.compress = capture->compress};
    FinishResult result;

    int r = finish_journal(capture->journal_fd, &options, out_fd, &result, error);
    if (r < 0)
        return *capture->problem.message ? error_set(error, -EIO, "%s", capture->problem.message)
                                         : r;

    delivery_describe(reply, &result);
    capture_put_problem(capture, reply);
    return 0;
}

static void capture_release(void *userdata) {
    Capture *capture = userdata;

    closep(&capture->journal_fd);
}

static void capture_hand_over(Capture *capture) {
    LL_DELETE(capture->control->captures, capture);
    sd_event_source_disable_unref(capture->timer);

    if (!capture->attached) {
        DeliveryJob job = {capture_produce, capture_release, capture_free, capture};

        delivery_start(capture->control, capture->call, -1, &job);
        return;
    }

    if (capture->call && capture->unusable)
        control_fail(capture->call, "Failed", "%s", capture->problem.message);
    else if (capture->call) {
        json_t *reply = json_object();

        capture_put_problem(capture, reply);
        varlink_reply(capture->call, reply);
    }
    capture_release(capture);
    capture_free(capture);
}

static void on_news(void *userdata, RecordingNews news, const char *message) {
    Capture *capture = userdata;

    if (message || news == RECORDING_TARGET_GONE)
        capture_stop(capture, message);
    if (news == RECORDING_STOPPED)
        capture_hand_over(capture);
}

static void on_gone(void *userdata) {
    Capture *capture = userdata;

    capture->call = nullptr;
    capture_stop(capture, nullptr);
}

static void capture_report(Capture *capture, uint64_t now) {
    json_t *fallbacks = json_array();
    RecordingStatus status;

    recording_status(capture->recording, &status);
    STRV_FOREACH(line, status.fallbacks)
        json_array_append_new(fallbacks, text_to_json(*line));

    varlink_continue(capture->call,
                     json_pack("{s:{s:I, s:f, s:I, s:o}}", "progress", "id",
                               (json_int_t)capture->id, "seconds",
                               (double)(now - capture->started) / NSEC_PER_SEC, "samples",
                               (json_int_t)status.samples, "fallbacks", fallbacks));
    timer_set_at(capture->timer, MIN(now + PROGRESS_INTERVAL, capture->deadline));
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    Capture *capture = userdata;
    uint64_t now = clock_now();

    if (now >= capture->deadline)
        capture_stop(capture, nullptr);
    else
        capture_report(capture, now);
    return 0;
}

static int capture_parse(const json_t *parameters, pid_t client, uint64_t *ret_duration,
                         Sampling *sampling, Error *error) {
    const json_t *line;
    size_t i;

    int r = timespan_parse(parameter_text(parameters, "duration"), ret_duration, error);
    if (r < 0)
        return r;
    if (*ret_duration == 0 || *ret_duration > CAPTURE_TIME_MAX)
        return error_set(error, -ERANGE, "a capture lasts more than 0 and at most 1d");

    json_array_foreach(json_object_get(parameters, "settings"), i, line) {
        _cleanup_free_ char *copy = xstrdup(json_string_value(line));
        char *value = copy, *key = text_strip(strsep(&value, "="));

        r = value ? sampling_set(sampling, key, value, error)
                  : error_set(error, -EINVAL, "'%.100s' is not Key=value", key);
        if (r < 0)
            return r;
    }

    if (sampling->metric_tables)
        return error_set(error, -EPERM,
                         "the daemon opens no folder that a client names; for metric tables of "
                         "your own use 'tacho record', or MetricTables= in its settings");
    if (sampling->n_pids > 0 && namespaces_pids_differ(client))
        return error_set(error, -EXDEV,
                         "the daemon is in another pid namespace, where a pid means another "
                         "process; ask from there, or choose a unit or cgroup");
    return sampling_check(sampling, error);
}

static int capture_begin(Capture *capture, const json_t *parameters, Sampling *sampling,
                         Error *error) {
    Manager *manager = capture->control->manager;
    _cleanup_(strv_freep) char **command_line = nullptr;
    const json_t *line;
    size_t i;

    strv_append(&command_line, "tacho");
    strv_append(&command_line, "capture");
    json_array_foreach(json_object_get(parameters, "settings"), i, line)
        if (i < SAMPLING_LIST_MAX)
            strv_append(&command_line, json_string_value(line));
    sampling_inherit_labels(sampling, manager->settings.common.labels);

    RecordingRequest request = {
        .sampling = sampling,
        .command_line = command_line,
        .sink = {sink_open, sink_close},
        .notify = on_news,
        .userdata = capture,
    };
    return recording_start(manager->context.recorder, &request, &capture->recording, error);
}

void method_capture(VarlinkCall *call, const json_t *parameters, void *userdata) {
    static const char *const fields[] = {"TACHO_EVENT=capture", nullptr};
    _cleanup_(sampling_done) Sampling sampling = {};
    _cleanup_close_ int fd = varlink_call_take_fd(call);
    Control *control = userdata;
    char text[TIME_TEXT_MAX];
    uint64_t duration;
    Error error;

    if (!delivery_is_possible(call, fd) ||
        !control_admit(control, call, control->n_captures, CAPTURES_MAX, "captures"))
        return;
    if (capture_parse(parameters, varlink_call_peer(call).pid, &duration, &sampling, &error) < 0) {
        control_fail(call, "InvalidRequest", "%s", error.message);
        return;
    }

    Capture *capture = NEW(Capture, 1);
    *capture = (Capture){
        .control = control,
        .call = call,
        .id = ++control->last_capture_id,
        .owner = varlink_call_peer(call).uid,
        .compress = sampling.compress,
        .attached = fd >= 0,
        .journal_fd = fd,
    };
    if (capture_begin(capture, parameters, &sampling, &error) < 0) {
        control_fail(call, "Failed", "%s", error.message);
        free(capture);
        return;
    }

    TAKE_FD(fd);
    capture->started = clock_now();
    capture->deadline = capture->started + duration;
    capture->timer = timer_new(control->manager->context.loop, 0, on_timer, capture);
    LL_PREPEND(control->captures, capture);
    control->n_captures++;
    manager_job_begin(control->manager);

    log_full(LOG_INFO, fields, "user %u captures for %s", capture->owner,
             timespan_format(duration, text));
    varlink_call_watch(call, on_gone, nullptr, capture);
    capture_report(capture, capture->started);
}

void method_stop_capture(VarlinkCall *call, const json_t *parameters, void *userdata) {
    uint64_t id = json_integer_value(json_object_get(parameters, "id"));
    const Control *control = userdata;
    uid_t peer = varlink_call_peer(call).uid;
    Capture *capture;

    LL_SEARCH_SCALAR(control->captures, capture, id, id);
    if (!capture)
        control_fail(call, "InvalidRequest", "no capture with that id is running");
    else if (peer != 0 && peer != capture->owner)
        control_fail(call, "PermissionDenied", "that capture is another user's");
    else {
        capture_stop(capture, nullptr);
        varlink_reply(call, nullptr);
    }
}

void captures_stop(Control *control) {
    Capture *capture;

    LL_FOREACH(control->captures, capture)
        capture_stop(capture, "the daemon was stopped");
}
