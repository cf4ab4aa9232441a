#include "analysis/key.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/timespan.h"
#include "config/value.h"

static const char *const names[] = {
    [KEY_FUNCTION] = "function",
    [KEY_BINARY] = "binary",
    [KEY_HOST] = "host",
    [KEY_RECORDING] = "recording",
    [KEY_LABEL] = "label",
    [KEY_UNIT] = "unit",
    [KEY_CONTAINER] = "container",
    [KEY_CGROUP] = "cgroup",
    [KEY_PROCESS] = "process",
    [KEY_PID] = "pid",
    [KEY_THREAD] = "thread",
    [KEY_TID] = "tid",
    [KEY_CPU] = "cpu",
    [KEY_SOCKET] = "socket",
    [KEY_STATE] = "state",
    [KEY_TIME] = "time",
    nullptr,
};

const char *key_name(const Key *key) {
    return key->kind == KEY_LABEL ? key->label : names[key->kind];
}

int key_init_label(Key *key, const char *name, Error *error) {
    if (!*name || strlen(name) > KEY_LABEL_MAX)
        return error_set(error, -EINVAL, "a label needs a name of 1 to %d bytes, as in label:rack",
                         KEY_LABEL_MAX);
    *key = (Key){.kind = KEY_LABEL};
    stpcpy(key->label, name);
    return 0;
}

static int key_parse(char *text, Key *ret, Error *error) {
    const char *name = text_strip(strsep(&text, ":"));
    const char *detail = text ? text_strip(text) : nullptr;

    int kind = value_parse_choice(name, names, error);
    if (kind < 0)
        return kind;
    if (kind == KEY_LABEL)
        return key_init_label(ret, detail ?: "", error);

    *ret = (Key){.kind = kind};
    if (!detail)
        return 0;
    if (kind != KEY_TIME)
        return error_set(error, -EINVAL, "only label and time take a ':' and a value");

    int r = timespan_parse(detail, &ret->interval, error);
    if (r >= 0 && ret->interval < NSEC_PER_MSEC)
        return error_set(error, -ERANGE, "the shortest interval is time:1ms");
    return r;
}

int key_list_parse(KeyList *list, const char *text, Error *error) {
    _cleanup_free_ char *copy = xstrdup(text);

    for (char *rest = copy; rest; list->count++) {
        if (list->count == KEYS_MAX)
            return error_set(error, -E2BIG, "give at most %d keys", KEYS_MAX);

        int r = key_parse(strsep(&rest, ","), &list->keys[list->count], error);
        if (r < 0)
            return r;
    }
    return 0;
}

void key_list_default_intervals(KeyList *list, bool many_files) {
    for (Key *key = list->keys; key < list->keys + list->count; key++)
        if (key->kind == KEY_TIME && !key->interval)
            key->interval = many_files ? NSEC_PER_MINUTE : NSEC_PER_SEC;
}

uint64_t key_list_interval_left(const KeyList *list, uint64_t time) {
    uint64_t left = UINT64_MAX;

    for (const Key *key = list->keys; key < list->keys + list->count; key++)
        if (key->kind == KEY_TIME)
            left = MIN(left, key->interval - time % key->interval);
    return left;
}

uint64_t key_list_count_intervals(const KeyList *list, uint64_t span) {
    return span / key_list_interval_left(list, 0);
}
