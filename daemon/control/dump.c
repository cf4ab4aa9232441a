#include "common/alloc.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timespan.h"
#include "daemon/control/delivery.h"
#include "daemon/status.h"
#include "daemon/store/excerpt.h"

/* Of gaps and of warnings. Further ones are only counted. */
#define REPORTED_MAX 100

typedef struct Dump {
    Control *control;
    VarlinkCall *call; /* nullptr if its client is gone before the delivery starts */
    int attached_fd;
    char *recording, *boot_id;
    uint64_t since_wall, until_wall;
    bool compress;

    WindowList list;
    Excerpt excerpt;
    json_t *gaps, *warnings;
    uint64_t n_gaps;
} Dump;

static void on_gap(void *userdata, uint64_t since_wall, uint64_t until_wall) {
    Dump *dump = userdata;

    if (++dump->n_gaps > REPORTED_MAX)
        return;

    _cleanup_free_ char *reason = excerpt_start_reason(&dump->excerpt, until_wall);
    json_array_append_new(dump->gaps,
                          json_pack("{s:o, s:o, s:f, s:o}", "start", wall_to_json(since_wall),
                                    "end", wall_to_json(until_wall), "seconds",
                                    (double)(until_wall - since_wall) / NSEC_PER_SEC, "ended_by",
                                    text_to_json(reason)));
}

static void on_warning(void *userdata, const char *message) {
    const Dump *dump = userdata;

    if (json_array_size(dump->warnings) < REPORTED_MAX)
        json_array_append_new(dump->warnings, text_to_json(message));
}

static json_t *boots_to_json(const Excerpt *excerpt) {
    json_t *boots = json_array();

    for (size_t i = 0; i < excerpt->n_boots; i++)
        json_array_append_new(boots, text_to_json(excerpt->boots[i].id));
    return boots;
}

static int dump_refuse_span(const Dump *dump, Error *error) {
    char since[TIME_TEXT_MAX], until[TIME_TEXT_MAX];

    if (dump->excerpt.n_unreadable > 0)
        return error_set(error, -EIO, "%s", dump->excerpt.unreadable.message);
    return error_set(error, -ENODATA,
                     "'%s' has nothing from %s to %s; 'tacho list' shows what there is",
                     dump->recording, timestamp_format(dump->since_wall, since),
                     timestamp_format(dump->until_wall, until));
}

static int dump_finish_boot(Dump *dump, const ExcerptBoot *boot, int out_fd, json_t *reply,
                            Error *error) {
    const Excerpt *excerpt = &dump->excerpt;
    _cleanup_free_ char **paths = excerpt_paths(excerpt, boot);
    FinishOptions options = {
        .compress = dump->compress,
        .since_wall = dump->since_wall,
        .until_wall = dump->until_wall,
        .gap = on_gap,
        .warn = on_warning,
        .userdata = dump,
    };
    FinishResult result;

    /* What other boots cover is no gap. The time between two counts for the later one. */
    if (boot > excerpt->boots && boot[-1].end_wall < boot->start_wall)
        options.since_wall = boot[-1].end_wall;
    if (boot < excerpt->boots + excerpt->n_boots - 1)
        options.until_wall = MIN(options.until_wall, boot->end_wall);

    int r = finish_files(paths, &options, out_fd, &result, error);
    if (r < 0)
        return r;

    delivery_describe(reply, &result);
    json_object_update_new(reply,
                           json_pack("{s:s, s:o, s:o, s:O, s:I, s:O}", "recording", dump->recording,
                                     "boot_id", text_to_json(boot->id), "boot_ids",
                                     boots_to_json(excerpt), "gaps", dump->gaps, "gap_count",
                                     (json_int_t)dump->n_gaps, "warnings", dump->warnings));
    return 0;
}

static int dump_produce(void *userdata, int out_fd, json_t *reply, Error *error) {
    Dump *dump = userdata;
    Excerpt *excerpt = &dump->excerpt;

    excerpt_open(excerpt, store_root(dump->control->manager->context.store), &dump->list,
                 dump->since_wall, dump->until_wall);
    if (excerpt->n_boots == 0)
        return dump_refuse_span(dump, error);

    if (excerpt->n_unreadable > 0) {
        _cleanup_free_ char *warning = xasprintf(
            "%s; files left out: %zu", excerpt->unreadable.message, excerpt->n_unreadable);
        on_warning(dump, warning);
    }

    const ExcerptBoot *boot = dump->boot_id ? excerpt_find_boot(excerpt, dump->boot_id)
                                            : &excerpt->boots[excerpt->n_boots - 1];
    if (!boot)
        return error_set(error, -ENODATA, "the span holds nothing of boot %.40s", dump->boot_id);
    return dump_finish_boot(dump, boot, out_fd, reply, error);
}

static void dump_release(void *userdata) {
    Dump *dump = userdata;

    excerpt_done(&dump->excerpt);
}

static void dump_free(void *userdata) {
    _cleanup_free_ Dump *dump = userdata;

    free(dump->list.windows);
    free(dump->recording);
    free(dump->boot_id);
    json_decref(dump->gaps);
    json_decref(dump->warnings);
    dump->control->n_dumps--;
    manager_job_end(dump->control->manager);
}

static void on_listed(void *userdata, WindowList list) {
    Dump *dump = userdata;
    DeliveryJob job = {dump_produce, dump_release, dump_free, dump};

    dump->list = list;
    delivery_start(dump->control, dump->call, dump->attached_fd, &job);
}

static void on_flushed(void *userdata) {
    Dump *dump = userdata;
    StoreQuery query = {dump->recording, dump->since_wall, dump->until_wall, on_listed, dump};

    store_query(dump->control->manager->context.store, &query);
}

static void on_gone(void *userdata) {
    Dump *dump = userdata;

    dump->call = nullptr;
}

/* The first that runs all the time, or else the first. */
static const char *default_recording(const Settings *settings) {
    for (size_t i = 0; i < settings->n_recordings; i++)
        if (settings->recordings[i].enabled && settings->recordings[i].every == 0)
            return settings->recordings[i].name;
    return settings->n_recordings > 0 ? settings->recordings[0].name : nullptr;
}

static bool dump_check(const Control *control, VarlinkCall *call, const char *name,
                       uint64_t since_wall, uint64_t until_wall) {
    char since[TIME_TEXT_MAX], until[TIME_TEXT_MAX];

    if (!name)
        control_fail(call, "NoSuchRecording", "the daemon's settings have no [Recording] section");
    else if (since_wall >= until_wall)
        control_fail(call, "InvalidRequest", "the span starts at %s, not before its end at %s",
                     timestamp_format(since_wall, since), timestamp_format(until_wall, until));
    else
        return control_check_recording(control, call, name);
    return false;
}

void method_dump(VarlinkCall *call, const json_t *parameters, void *userdata) {
    static const char *const fields[] = {"TACHO_EVENT=dump", nullptr};
    _cleanup_close_ int fd = varlink_call_take_fd(call);
    Control *control = userdata;
    Manager *manager = control->manager;
    const char *name =
        parameter_text(parameters, "recording") ?: default_recording(&manager->settings);
    const char *boot_id = parameter_text(parameters, "boot_id");
    uint64_t since_wall = 0, until_wall = UINT64_MAX, now = clock_wall();

    if (!delivery_is_possible(call, fd) ||
        !control_parse_span(call, parameters, &since_wall, &until_wall) ||
        !dump_check(control, call, name, since_wall, MIN(until_wall, now)) ||
        !control_admit(control, call, control->n_dumps, DUMPS_MAX, "dumps"))
        return;

    Dump *dump = NEW(Dump, 1);
    *dump = (Dump){
        .control = control,
        .call = call,
        .attached_fd = TAKE_FD(fd),
        .recording = xstrdup(name),
        .boot_id = boot_id ? xstrdup(boot_id) : nullptr,
        .since_wall = since_wall,
        .until_wall = MIN(until_wall, now),
        .compress = json_is_true(json_object_get(parameters, "compress")),
        .gaps = json_array(),
        .warnings = json_array(),
    };
    control->n_dumps++;
    manager_job_begin(manager);

    log_full(LOG_INFO, fields, "user %u dumps from %s", varlink_call_peer(call).uid, name);
    varlink_call_watch(call, on_gone, nullptr, dump);
    rollings_flush(&manager->context, name, on_flushed, dump);
}
