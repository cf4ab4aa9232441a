#pragma once

/* What samples are grouped or chosen by. */

#include "common/error.h"

typedef enum KeyKind {
    KEY_FUNCTION,
    KEY_BINARY,
    KEY_HOST,
    KEY_RECORDING,
    KEY_LABEL,
    KEY_UNIT,
    KEY_CONTAINER,
    KEY_CGROUP,
    KEY_PROCESS,
    KEY_PID,
    KEY_THREAD,
    KEY_TID,
    KEY_CPU,
    KEY_SOCKET,
    KEY_STATE,
    KEY_TIME,
} KeyKind;

#define KEYS_MAX 8
#define KEY_LABEL_MAX 255

typedef struct Key {
    KeyKind kind;
    char label[KEY_LABEL_MAX + 1]; /* KEY_LABEL: its name */
    uint64_t interval;             /* KEY_TIME: 0 if left to the command */
} Key;

typedef struct KeyList {
    Key keys[KEYS_MAX + 1]; /* an export adds one of its own */
    size_t count;
} KeyList;

/* Appends keys such as "function,host", "label:rack" or "time:10s". */
int key_list_parse(KeyList *list, const char *text, Error *error);

/* Gives the time keys that have no interval one that suits a file, or many. */
void key_list_default_intervals(KeyList *list, bool many_files);

int key_init_label(Key *key, const char *name, Error *error);

/* The label's name, or that of the kind. */
const char *key_name(const Key *key);

/* How long after `time` all keys keep their values. */
uint64_t key_list_interval_left(const KeyList *list, uint64_t time);

/* How many of the shortest interval fit. */
uint64_t key_list_count_intervals(const KeyList *list, uint64_t span);

/* Whether each frame has a value of its own. For the other keys, the whole sample has one. */
static inline bool key_is_per_frame(const Key *key) {
    return key->kind == KEY_FUNCTION || key->kind == KEY_BINARY;
}

/* Whether all samples of a file have the same value, unless it was merged from several. */
static inline bool key_is_per_origin(const Key *key) {
    return key->kind == KEY_HOST || key->kind == KEY_RECORDING || key->kind == KEY_LABEL;
}
