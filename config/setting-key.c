#include "config/setting-key.h"

#include "common/alloc.h"
#include "common/size.h"
#include "common/timespan.h"
#include "config/settings.h"
#include "config/value.h"

int setting_parse_bool(const char *value, void *field, Error *error) {
    return value_parse_bool(value, field, error);
}

int setting_parse_text(const char *value, void *field, Error *error) {
    value_replace(field, value);
    return 0;
}

int setting_parse_path(const char *value, void *field, Error *error) {
    char **path = field;

    if (*value != '/')
        return error_set(error, -EINVAL, "'%.100s' is not an absolute path; start it with /",
                         value);

    value_replace(path, value);
    for (size_t n = strlen(*path); n > 1 && (*path)[n - 1] == '/'; n--)
        (*path)[n - 1] = '\0';
    return 0;
}

int setting_parse_span(const char *value, void *field, Error *error) {
    return timespan_parse(value, field, error);
}

int setting_parse_lifetime(const char *value, void *field, Error *error) {
    uint64_t span = UINT64_MAX;

    int r = strcasecmp(value, "infinity") == 0 ? 0 : timespan_parse(value, &span, error);
    if (r < 0)
        return r;
    if (span == 0)
        return error_set(error, -EINVAL, "0 would keep nothing; for no limit, write infinity");

    *(uint64_t *)field = span;
    return 0;
}

int setting_parse_size(const char *value, void *field, Error *error) {
    return size_parse(value, field, error);
}

int setting_parse_percent(const char *value, void *field, Error *error) {
    int r = percent_parse(value, field, error);

    if (r >= 0 && *(double *)field <= 0)
        return error_set(error, -EINVAL, "0%% would allow nothing; for no limit, write 100%%");
    return r;
}

int setting_parse_quota(const char *value, void *field, Error *error) {
    Quota *quota = field;

    *quota = (Quota){};
    return endswith(value, "%") ? percent_parse(value, &quota->share, error)
                                : size_parse(value, &quota->bytes, error);
}

const SettingKey *setting_key_find(const SettingKey *keys, const char *name) {
    for (; keys->name; keys++)
        if (strcasecmp(keys->name, name) == 0)
            return keys;
    return nullptr;
}

int setting_key_set(const SettingKey *key, void *section, const char *value, Error *error) {
    return key->parse(*value ? value : key->initial, (char *)section + key->offset, error);
}

void setting_keys_reset(const SettingKey *keys, void *section) {
    for (; keys->name; keys++)
        setting_key_set(keys, section, "", nullptr);
}
