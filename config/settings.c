#include "config/settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/un.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/ini.h"
#include "config/setting-key.h"
#include "config/value.h"

#define WINDOW_TIME_MIN (100 * NSEC_PER_MSEC)
#define WINDOW_SIZE_MIN (64 * KIB)

typedef struct SectionKind {
    const char *name;
    const SettingKey *keys;

    /* Finds or adds the struct that the keys lead into. */
    int (*open)(Settings *settings, const char *name, const char *origin, void **ret, Error *error);

    /* Of a Sampling in that struct, which takes the sampling settings; 0 for none. */
    size_t sampling_offset;
} SectionKind;

typedef struct Parser {
    Settings *settings;
    const char *path;
    const SectionKind *kind;
    void *section;
} Parser;

static int parse_socket(const char *value, void *field, Error *error) {
    size_t max = sizeof((struct sockaddr_un){}.sun_path) - 1;

    if (strlen(value) > max)
        return error_set(error, -ENAMETOOLONG, "a socket's path has at most %zu bytes", max);
    return setting_parse_path(value, field, error);
}

static int parse_max_use(const char *value, void *field, Error *error) {
    const Quota *quota = field;

    int r = setting_parse_quota(value, field, error);
    if (r >= 0 && quota->bytes < WINDOW_SIZE_MIN && quota->share <= 0)
        return error_set(error, -ERANGE, "'%.100s' would keep nothing; write it like 10G or 10%%",
                         value);
    return r;
}

static int parse_label(const char *value, void *field, Error *error) {
    return sampling_set(field, "Label", value, error);
}

static int parse_labels(const char *value, void *field, Error *error) {
    return sampling_set(field, "Labels", value, error);
}

static int parse_window_time(const char *value, void *field, Error *error) {
    const uint64_t *span = field;

    int r = setting_parse_span(value, field, error);
    if (r >= 0 && (*span < WINDOW_TIME_MIN || *span > WINDOW_TIME_MAX))
        return error_set(error, -ERANGE, "'%.100s' is not between 100ms and 1d", value);
    return r;
}

static int parse_window_size(const char *value, void *field, Error *error) {
    int r = setting_parse_size(value, field, error);

    if (r >= 0 && *(uint64_t *)field < WINDOW_SIZE_MIN)
        return error_set(error, -ERANGE, "'%.100s' is less than 64K", value);
    return r;
}

static int parse_metrics_file(const char *value, void *field, Error *error) {
    if (!*value)
        return setting_parse_text(value, field, error);
    if (!endswith(value, ".prom"))
        return error_set(error, -EINVAL, "node_exporter would not read '%.100s'; end it with .prom",
                         value);
    return setting_parse_path(value, field, error);
}

static int parse_metrics_interval(const char *value, void *field, Error *error) {
    const uint64_t *span = field;

    int r = setting_parse_span(value, field, error);
    if (r >= 0 && (*span < NSEC_PER_SEC || *span > NSEC_PER_DAY))
        return error_set(error, -ERANGE, "'%.100s' is not between 1s and 1d", value);
    return r;
}

static const SettingKey daemon_keys[] = {
    {"Socket", parse_socket, offsetof(Settings, socket), SOCKET_PATH_DEFAULT},
    {"StateDirectory", setting_parse_path, offsetof(Settings, state_directory), "/var/lib/tacho"},
    {"AllowGroup", setting_parse_text, offsetof(Settings, allow_group), ""},
    {"MaxUse", parse_max_use, offsetof(Settings, max_use), "10%"},
    {"KeepFree", setting_parse_quota, offsetof(Settings, keep_free), "5%"},
    {"IncidentsMaxUse", parse_max_use, offsetof(Settings, incidents_max_use), "2%"},
    {"IncidentsKeepFor", setting_parse_lifetime, offsetof(Settings, incidents_keep_for), "30d"},
    {"CPUBudget", setting_parse_percent, offsetof(Settings, cpu_budget), "1%"},
    {"MetricsFile", parse_metrics_file, offsetof(Settings, metrics_file), ""},
    {"MetricsInterval", parse_metrics_interval, offsetof(Settings, metrics_interval), "30s"},
    {"Label", parse_label, offsetof(Settings, common), ""},
    {"Labels", parse_labels, offsetof(Settings, common), ""},
    {},
};

static const SettingKey recording_keys[] = {
    {"Enabled", setting_parse_bool, offsetof(RecordingSettings, enabled), "yes"},
    {"Compress", setting_parse_bool, offsetof(RecordingSettings, sampling.compress), "yes"},
    {"Window", parse_window_time, offsetof(RecordingSettings, window_time), "1min"},
    {"WindowSize", parse_window_size, offsetof(RecordingSettings, window_size), "64M"},
    {"KeepFor", setting_parse_lifetime, offsetof(RecordingSettings, keep_for), "7d"},
    {"Every", setting_parse_span, offsetof(RecordingSettings, every), "0"},
    {"For", setting_parse_span, offsetof(RecordingSettings, duration), "0"},
    {"Jitter", setting_parse_span, offsetof(RecordingSettings, jitter), "0"},
    {},
};

bool section_name_is_valid(const char *name) {
    size_t n = 0;

    while (isalnum((unsigned char)name[n]) || (n > 0 && name[n] && strchr("_-.", name[n])))
        n++;
    return n > 0 && n <= SECTION_NAME_MAX && !name[n];
}

static int section_name_check(const char *name, Error *error) {
    if (!section_name_is_valid(name))
        return error_set(error, -EINVAL,
                         "this section needs a name of up to %d letters, digits and _-. "
                         "as in [Recording always]",
                         SECTION_NAME_MAX);
    return 0;
}

static int daemon_open(Settings *settings, const char *name, const char *origin, void **ret,
                       Error *error) {
    if (*name)
        return error_set(error, -EINVAL, "[Daemon] takes no name");
    *ret = settings;
    return 0;
}

static int recording_open(Settings *settings, const char *name, const char *origin, void **ret,
                          Error *error) {
    RecordingSettings *recording = settings_find_recording(settings, name);

    int r = section_name_check(name, error);
    if (r < 0)
        return r;
    if (strcasecmp(name, INCIDENTS_NAME) == 0)
        return error_set(error, -EINVAL, "the store keeps incidents under that name; pick another");

    if (!recording) {
        if (settings->n_recordings >= SETTINGS_RECORDINGS_MAX)
            return error_set(error, -E2BIG, "there may be at most %d recordings",
                             SETTINGS_RECORDINGS_MAX);
        recording = ARRAY_APPEND(settings->recordings, settings->n_recordings);
        recording->name = xstrdup(name);
        setting_keys_reset(recording_keys, recording);
    }
    value_replace(&recording->origin, origin);
    *ret = recording;
    return 0;
}

static int trigger_open(Settings *settings, const char *name, const char *origin, void **ret,
                        Error *error) {
    TriggerSettings *trigger = settings_find_trigger(settings, name);

    int r = section_name_check(name, error);
    if (r < 0)
        return r;
    if (!trigger && settings->n_triggers >= SETTINGS_TRIGGERS_MAX)
        return error_set(error, -E2BIG, "there may be at most %d triggers", SETTINGS_TRIGGERS_MAX);

    if (!trigger) {
        trigger = ARRAY_APPEND(settings->triggers, settings->n_triggers);
        trigger_settings_init(trigger, name);
    }
    value_replace(&trigger->origin, origin);
    *ret = trigger;
    return 0;
}

static const SectionKind section_kinds[] = {
    {"Daemon", daemon_keys, daemon_open, 0},
    {"Recording", recording_keys, recording_open, offsetof(RecordingSettings, sampling)},
    {"Trigger", trigger_keys, trigger_open, 0},
    {},
};

static int parser_open_section(Parser *parser, unsigned line, char *heading, Error *error) {
    _cleanup_free_ char *origin = xasprintf("%s:%u", parser->path, line);
    Suggestion suggestion = {.typed = strsep(&heading, " \t")};

    for (parser->kind = section_kinds; parser->kind->name; parser->kind++) {
        if (strcasecmp(suggestion.typed, parser->kind->name) == 0)
            return parser->kind->open(parser->settings, heading ? text_strip(heading) : "", origin,
                                      &parser->section, error);
        suggestion_consider(&suggestion, parser->kind->name);
    }
    return suggestion_refuse(&suggestion, "section", error);
}

/* Returns the closest of the section's keys, or nullptr. */
static const char *section_suggest(const SectionKind *kind, Suggestion *suggestion) {
    for (const SettingKey *key = kind->keys; key->name; key++)
        suggestion_consider(suggestion, key->name);
    if (kind->sampling_offset > 0)
        for (const SamplingSetting *setting = sampling_settings; setting->key; setting++)
            suggestion_consider(suggestion, setting->key);
    return suggestion->best;
}

static bool section_has_key(const SectionKind *kind, const char *name) {
    Suggestion suggestion = {.typed = name};

    return section_suggest(kind, &suggestion) && suggestion.distance == 0;
}

static int parser_refuse_key(const Parser *parser, const char *name, Error *error) {
    Suggestion suggestion = {.typed = name};

    for (const SectionKind *kind = section_kinds; kind->name; kind++)
        if (section_has_key(kind, name))
            return error_set(error, -EINVAL, "%s= belongs in a [%s] section", name, kind->name);

    if (parser->kind)
        section_suggest(parser->kind, &suggestion);
    return suggestion_refuse(&suggestion, "setting", error);
}

static int parser_handle(void *userdata, unsigned line, const char *name, char *value,
                         Error *error) {
    Parser *parser = userdata;

    if (!name)
        return parser_open_section(parser, line, value, error);
    if (!parser->kind || !section_has_key(parser->kind, name))
        return parser_refuse_key(parser, name, error);

    const SettingKey *key = setting_key_find(parser->kind->keys, name);
    void *sampling = (char *)parser->section + parser->kind->sampling_offset;

    int r = key ? setting_key_set(key, parser->section, value, error)
                : sampling_set(sampling, name, value, error);
    if (r < 0)
        error_prefix(error, "%s", name);
    return r;
}

static int settings_add_text(Settings *settings, char *text, size_t size, const char *path,
                             Error *error) {
    Parser parser = {.settings = settings, .path = path};

    return ini_parse(text, size, path, parser_handle, &parser, error);
}

static int settings_add_file(Settings *settings, const char *path, Error *error) {
    _cleanup_(buffer_done) Buffer text = {};

    int r = io_read_file(AT_FDCWD, path, SETTINGS_FILE_MAX, &text);
    if (r == -EFBIG)
        return error_set(error, r, "%s: a settings file may hold at most 1M", path);
    if (r < 0)
        return error_set(error, r, "cannot read the settings in %s: %m", path);
    return settings_add_text(settings, (char *)text.data, text.size, path, error);
}

static int is_drop_in(const struct dirent *entry) {
    return entry->d_name[0] != '.' && endswith(entry->d_name, ".conf");
}

static int settings_add_drop_ins(Settings *settings, const char *path, Error *error) {
    _cleanup_free_ char *folder = xasprintf("%s.d", path);
    _cleanup_free_ struct dirent **entries = nullptr;
    int r = 0;

    int n = scandir(folder, &entries, is_drop_in, alphasort);
    if (n < 0 && errno != ENOENT)
        return error_set_errno(error, "cannot read the settings in %s: %m", folder);

    for (int i = 0; i < n; i++) {
        _cleanup_free_ char *file = xasprintf("%s/%s", folder, entries[i]->d_name);

        if (r >= 0)
            r = settings_add_file(settings, file, error);
        free(entries[i]);
    }
    return r;
}

static int recording_check(const RecordingSettings *recording, Error *error) {
    if ((recording->every > 0) != (recording->duration > 0))
        return error_set(error, -EINVAL, "Every= and For= go together; set both or neither");
    if (recording->every > 0 && recording->every < NSEC_PER_SEC)
        return error_set(error, -EINVAL, "Every= must be at least 1s");
    if (recording->every > 0 && recording->duration >= recording->every)
        return error_set(error, -EINVAL,
                         "For= must be shorter than Every=; leave both out to record all the time");
    if (recording->jitter > recording->every)
        return error_set(error, -EINVAL, "Jitter= needs an Every= that is at least as long");
    return sampling_check(&recording->sampling, error);
}

/* What can only be judged once every file has had its say. */
static int settings_finish(Settings *settings, Error *error) {
    for (size_t i = 0; i < settings->n_recordings; i++) {
        RecordingSettings *recording = &settings->recordings[i];

        int r = recording_check(recording, error);
        if (r < 0) {
            error_prefix(error, "%s: [Recording %s]", recording->origin, recording->name);
            return r;
        }
        sampling_inherit_labels(&recording->sampling, settings->common.labels);
    }
    return settings_finish_triggers(settings, error);
}

int settings_load(const char *path, Settings *ret, Error *error) {
    _cleanup_(settings_done) Settings settings = {};

    setting_keys_reset(daemon_keys, &settings);
    int r = settings_add_file(&settings, path, error);
    if (r >= 0)
        r = settings_add_drop_ins(&settings, path, error);
    if (r >= 0)
        r = settings_finish(&settings, error);
    if (r >= 0)
        *ret = TAKE_STRUCT(settings);
    return r;
}

int settings_parse(char *text, size_t size, const char *path, Settings *ret, Error *error) {
    _cleanup_(settings_done) Settings settings = {};

    setting_keys_reset(daemon_keys, &settings);
    int r = settings_add_text(&settings, text, size, path, error);
    if (r >= 0)
        r = settings_finish(&settings, error);
    if (r >= 0)
        *ret = TAKE_STRUCT(settings);
    return r;
}

void settings_done(Settings *settings) {
    free(settings->socket);
    free(settings->state_directory);
    free(settings->allow_group);
    free(settings->metrics_file);
    sampling_done(&settings->common);
    for (size_t i = 0; i < settings->n_recordings; i++)
        recording_settings_done(&settings->recordings[i]);
    free(settings->recordings);
    for (size_t i = 0; i < settings->n_triggers; i++)
        trigger_settings_done(&settings->triggers[i]);
    free(settings->triggers);
    *settings = (Settings){};
}

RecordingSettings *settings_find_recording(const Settings *settings, const char *name) {
    for (size_t i = 0; i < settings->n_recordings; i++)
        if (strcasecmp(settings->recordings[i].name, name) == 0)
            return &settings->recordings[i];
    return nullptr;
}

bool recording_settings_compatible(const RecordingSettings *a, const RecordingSettings *b) {
    return streq(a->name, b->name) && a->enabled == b->enabled &&
           sampling_equal(&a->sampling, &b->sampling) && a->window_time == b->window_time &&
           a->window_size == b->window_size && a->every == b->every && a->duration == b->duration &&
           a->jitter == b->jitter && a->tables_digest == b->tables_digest;
}

void recording_settings_copy(RecordingSettings *to, const RecordingSettings *from) {
    *to = *from;
    to->name = xstrdup(from->name);
    to->origin = xstrdup(from->origin);
    sampling_copy(&to->sampling, &from->sampling);
}

void recording_settings_done(RecordingSettings *recording) {
    free(recording->name);
    free(recording->origin);
    sampling_done(&recording->sampling);
}
