/* perf's event syntax, on a made-up hybrid host. */

#include "collectors/pmu/event.h"
#include "tests/unit/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void host_remove(void) {
    tree_teardown(nullptr);
}

static void host_make(void) {
    static const char *const files[][2] = {
        {"devices/system/cpu/online", "0-3"},
        {"devices/cpu_core/type", "4"},
        {"devices/cpu_core/cpus", "0-1"},
        {"devices/cpu_core/format/event", "config:0-7,32-35"},
        {"devices/cpu_core/format/any", "config:21"},
        {"devices/cpu_core/events/loads", "event=0xcd,any=?"},
        {"devices/cpu_atom/type", "10"},
        {"devices/cpu_atom/cpus", "2-3"},
        {"kernel/tracing/events/header_page", ""},
        {"kernel/tracing/events/disk/read/id", "7"},
    };

    if (tree_setup(nullptr) < 0)
        abort();
    atexit(host_remove);
    for (size_t i = 0; i < ELEMENTSOF(files); i++)
        tree_put("/sys", files[i][0], files[i][1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *text = xstrndup((const char *)data, size);
    _cleanup_(event_list_done) EventList list = {};
    Error error = {};

    if (!tree_root)
        host_make();

    int r = event_list_parse(&list, text, nullptr, &error);
    assert(r < 0 ? list.n_events == 0 && *error.message : list.n_events > 0);
    for (size_t i = 0; i < list.n_events; i++)
        assert(i + list.events[i].group_size <= list.n_events);
    return 0;
}
