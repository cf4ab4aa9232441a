#pragma once

/* The keys of a section, as a table of name, parser, destination and default. */

#include "common/error.h"

typedef int (*SettingParser)(const char *value, void *field, Error *error);

typedef struct SettingKey {
    const char *name;
    SettingParser parse;
    size_t offset;
    const char *initial; /* the default, which an empty value restores */
} SettingKey;

/* These are named after what they take; the comment gives the type of their field. */
int setting_parse_bool(const char *value, void *field, Error *error); /* bool */
int setting_parse_text(const char *value, void *field, Error *error); /* char *, nullptr if "" */
int setting_parse_path(const char *value, void *field, Error *error); /* char *, absolute */
int setting_parse_span(const char *value, void *field, Error *error); /* uint64_t */
int setting_parse_lifetime(const char *value, void *field, Error *error); /* also "infinity" */
int setting_parse_size(const char *value, void *field, Error *error);     /* uint64_t */
int setting_parse_percent(const char *value, void *field, Error *error);  /* double, above 0 */
int setting_parse_quota(const char *value, void *field, Error *error);    /* Quota */

/* `keys` ends with a nullptr name. */
const SettingKey *setting_key_find(const SettingKey *keys, const char *name);
int setting_key_set(const SettingKey *key, void *section, const char *value, Error *error);
void setting_keys_reset(const SettingKey *keys, void *section);
