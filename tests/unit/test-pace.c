#include <sys/wait.h>

#include "collectors/host/host.h"
#include "daemon/recorder/pace.h"
#include "tests/unit/unit.h"

#define SEC NSEC_PER_SEC

static void test_waits_grow_with_calm_while_the_doorbell_listens(void **state) {
    Tracker tracker = {.processes.exposed = 100 * SEC};
    Pace pace = {.listening = true};

    assert_int_equal(pace_next(&pace, &tracker, 100 * SEC), 100 * SEC + PACE_INTERVAL_MIN);
    assert_int_equal(pace_next(&pace, &tracker, 102 * SEC), 103 * SEC);

    pace.stirred = 102 * SEC;
    assert_int_equal(pace_next(&pace, &tracker, 102 * SEC), 102 * SEC + PACE_INTERVAL_MIN);
    assert_int_equal(pace_next(&(Pace){}, &tracker, 200 * SEC), 200 * SEC + PACE_INTERVAL_MIN);
}

static void fork_children(int n) {
    for (; n > 0; n--) {
        pid_t child = fork();

        if (child == 0)
            _exit(0);
        assert_int_equal(waitpid(child, nullptr, 0), child);
    }
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    *(bool *)userdata = true;
    return 0;
}

/* From the second round on, the doorbell's rings have overflowed before. */
static void test_a_fork_brings_the_next_drain_forward(void **state) {
    skip_if_emulated();
    if (geteuid() != 0) {
        print_message("watching the whole host needs root\n");
        skip();
    }

    _cleanup_(sd_event_unrefp) sd_event *loop = nullptr;
    Tracker tracker = {.host = (Tap *)state}; /* only its presence counts */
    bool drained = false;
    Pace pace = {};
    CpuSet online;

    assert_int_equal(host_online_cpus(&online), 0);
    assert_true(sd_event_new(&loop) >= 0);
    assert_true(sd_event_add_time(loop, &pace.timer, CLOCK_MONOTONIC, 0, 1, on_timer, &drained) >=
                0);

    for (int round = 0; round < 3; round++) {
        sd_event_source_set_time(pace.timer, UINT64_MAX);
        sd_event_source_set_enabled(pace.timer, SD_EVENT_ONESHOT);
        pace_listen(&pace, &tracker, &online);
        assert_true(pace.listening);

        fork_children(1);
        while (!TAKE_VALUE(drained, false))
            assert_true(sd_event_run(loop, 30 * SEC / NSEC_PER_USEC) > 0);
        assert_false(pace.listening);
        fork_children(150);
    }
    pace_reset(&pace);
    sd_event_source_unref(pace.timer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_grow_with_calm_while_the_doorbell_listens),
        cmocka_unit_test(test_a_fork_brings_the_next_drain_forward),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
