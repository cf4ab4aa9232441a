#include "collectors/bpf/outlet.h"

#include "collectors/bpf/program.h"
#include "common/alloc.h"

struct Outlet {
    OutletConfig config;
    Event event;
    EventList events;
    Tap *tap;
    CpuSet in_map;
};

int outlet_map_new(unsigned n_outlets) {
    int n_cpus = libbpf_num_possible_cpus();

    return n_cpus < 0 ? n_cpus
                      : bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "tacho_outlets", sizeof(int),
                                       sizeof(int), n_outlets * n_cpus, nullptr);
}

/* Losses are not passed on. The programs see them, and send the same in another way or later. */
static void outlet_handle(void *userdata, Record *record, size_t event) {
    const Outlet *outlet = userdata;

    if (record->type == PERF_RECORD_SAMPLE)
        outlet->config.handle(
            outlet->config.userdata, record,
            (const Message *)((const char *)record->sample.raw - offsetof(Message, kind)));
}

static int outlet_opened(void *userdata, int cpu, size_t event, int fd, Error *error) {
    Outlet *outlet = userdata;
    int r = bpf_map_update_elem(outlet->config.map_fd, &(uint32_t){outlet->config.first + cpu}, &fd,
                                BPF_ANY);

    cpuset_add(&outlet->in_map, cpu);
    return r < 0 ? programs_explain(r, error) : 0;
}

DEFINE_CLEANUP(Outlet *, outlet_free)

int outlet_open(const OutletConfig *config, const CpuSet *online, Outlet **ret, Error *error) {
    _cleanup_(outlet_freep) Outlet *outlet = NEW(Outlet, 1);

    outlet->config = *config;
    outlet->events = (EventList){&outlet->event, 1};
    outlet->event.name = (char *)"bpf-output";
    outlet->event.attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_RAW | (config->kernel_frames ? PERF_SAMPLE_CALLCHAIN : 0),
        .exclude_callchain_user = 1,
    };

    TapConfig tap = {
        .events = &outlet->events,
        .ring_size = config->ring_size,
        .opened = outlet_opened,
        .handle = outlet_handle,
        .userdata = outlet,
    };
    int r = tap_open(config->merge, &tap, online, &outlet->tap, error);
    if (r < 0)
        return r;

    tap_enable(outlet->tap);
    *ret = TAKE_PTR(outlet);
    return 0;
}

void outlet_free(Outlet *outlet) {
    if (!outlet)
        return;

    /* The map would keep the events open. */
    CPUSET_FOREACH(cpu, &outlet->in_map)
        bpf_map_delete_elem(outlet->config.map_fd, &(uint32_t){outlet->config.first + cpu});
    tap_free(outlet->tap);
    free(outlet);
}

Tap *outlet_tap(Outlet *outlet) {
    return outlet->tap;
}
