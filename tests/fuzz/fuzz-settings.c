#include "common/alloc.h"
#include "config/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(settings_done) Settings settings = {};
    _cleanup_free_ char *text = NEW(char, size + 1);
    Error error;

    memcpy(text, data, size);
    if (settings_parse(text, size, "fuzz.conf", &settings, &error) < 0) {
        assert(startswith(error.message, "fuzz.conf"));
        return 0;
    }

    for (size_t i = 0; i < settings.n_recordings; i++) {
        _cleanup_(recording_settings_done) RecordingSettings copy = {};

        recording_settings_copy(&copy, &settings.recordings[i]);
        assert(recording_settings_compatible(&copy, &settings.recordings[i]));
        assert(!strchr(copy.name, '/') && copy.name[0] != '.');
    }
    return 0;
}
