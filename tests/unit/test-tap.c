/* How a tap follows CPUs. Files in memory stand in for the kernel's events. */

#include <sys/epoll.h>
#include <sys/mman.h>

#include "collectors/pmu/perf-open.h"
#include "collectors/sampler/tap.h"
#include "tests/unit/unit.h"

#define RING_SIZE (64 * KIB)

static int n_ready_cpus;
static unsigned n_opened[2], n_refused;

/* Each read() finds that more time has passed. */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd, unsigned long flags) {
    if (cpu >= n_ready_cpus) {
        n_refused++;
        return -ENODEV;
    }

    int fd = memfd_create("event", MFD_CLOEXEC);
    for (uint64_t i = 0; i < 16; i++) {
        uint64_t reading[] = {0, i + 1, 0};

        assert_int_equal(pwrite(fd, reading, sizeof(reading), (off_t)(i * sizeof(reading))),
                         sizeof(reading));
    }
    assert_int_equal(ftruncate(fd, 2 * RING_SIZE), 0);
    n_opened[cpu]++;
    return fd;
}

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event) {
    return 0;
}

static void test_cpu_that_is_online_before_it_takes_events(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    _cleanup_(tap_freep) Tap *tap = nullptr;
    EventList events = {&(Event){.name = (char *)"event"}, 1};
    TapConfig config = {.events = &events, .ring_size = RING_SIZE};
    CpuSet one = {{1}}, both = {{3}};

    n_ready_cpus = 1;
    assert_int_equal(merge_new(&merge), 0);
    assert_int_equal(tap_open(merge, &config, &one, &tap, nullptr), 0);
    tap_enable(tap);

    /* One that goes again is not asked for any more. */
    assert_int_equal(tap_follow_cpus(tap, &both, nullptr), 0);
    assert_int_equal(tap_follow_cpus(tap, &one, nullptr), 0);
    assert_int_equal(tap_revive(tap, nullptr), 0);
    assert_int_equal(n_refused, 1);

    assert_int_equal(tap_follow_cpus(tap, &both, nullptr), 0);
    assert_int_equal(tap_revive(tap, nullptr), 0);
    n_ready_cpus = 2;
    assert_int_equal(tap_revive(tap, nullptr), 1);
    assert_int_equal(tap_revive(tap, nullptr), 0);
    assert_int_equal(n_opened[0], 1);
    assert_int_equal(n_opened[1], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cpu_that_is_online_before_it_takes_events),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
