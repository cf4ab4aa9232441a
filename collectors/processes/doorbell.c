#include "collectors/processes/doorbell.h"

#include "common/alloc.h"
#include "common/clock.h"

struct Doorbell {
    Merge *merge;
    Event event;
    EventList events;
    Tap *tap;
};

DEFINE_CLEANUP(Doorbell *, doorbell_free)

static void doorbell_ignore(void *userdata, Record *record, size_t event) {
}

int doorbell_open(const CpuSet *online, Doorbell **ret, Error *error) {
    _cleanup_(doorbell_freep) Doorbell *doorbell = NEW(Doorbell, 1);

    int r = merge_new(&doorbell->merge);
    if (r < 0)
        return error_set(error, r, "cannot watch for new processes: %m");

    doorbell->events = (EventList){&doorbell->event, 1};
    doorbell->event.name = (char *)"process notices";
    doorbell->event.attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .mmap = 1,
        .task = 1,
    };

    TapConfig config = {
        .events = &doorbell->events, .wake = TAP_WAKE_AT_ONCE, .handle = doorbell_ignore};
    r = tap_open(doorbell->merge, &config, online, &doorbell->tap, error);
    if (r < 0)
        return r;

    tap_enable(doorbell->tap);
    *ret = TAKE_PTR(doorbell);
    return 0;
}

void doorbell_free(Doorbell *doorbell) {
    if (!doorbell)
        return;

    tap_free(doorbell->tap);
    merge_free(doorbell->merge);
    free(doorbell);
}

int doorbell_fd(const Doorbell *doorbell) {
    return merge_fd(doorbell->merge);
}

void doorbell_clear(Doorbell *doorbell) {
    merge_acknowledge(doorbell->merge);
    merge_drain(doorbell->merge, clock_now());
}
