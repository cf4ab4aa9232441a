#include <poll.h>
#include <sys/wait.h>

#include "collectors/host/host.h"
#include "daemon/recorder/pace.h"
#include "tests/unit/unit.h"

#define SEC NSEC_PER_SEC

static void test_waits_grow_with_calm_while_the_doorbell_listens(void **state) {
    Tracker tracker = {.changed = 100 * SEC};
    Pace pace = {.listening = true};

    assert_int_equal(pace_next(&pace, &tracker, 100 * SEC), 100 * SEC + PACE_INTERVAL_MIN);
    assert_int_equal(pace_next(&pace, &tracker, 102 * SEC), 103 * SEC);

    pace.stirred = 102 * SEC;
    assert_int_equal(pace_next(&pace, &tracker, 102 * SEC), 102 * SEC + PACE_INTERVAL_MIN);
    assert_int_equal(pace_next(&(Pace){0}, &tracker, 200 * SEC), 200 * SEC + PACE_INTERVAL_MIN);
}

static void fork_children(int n) {
    for (; n > 0; n--) {
        pid_t child = fork();

        if (child == 0)
            _exit(0);
        assert_int_equal(waitpid(child, NULL, 0), child);
    }
}

static void test_doorbell_rings_again_after_it_has_overflowed(void **state) {
    Doorbell *doorbell;
    CpuSet online;
    Error error;

    skip_if_emulated();
    assert_int_equal(host_online_cpus(&online), 0);
    if (geteuid() != 0) {
        print_message("watching the whole host needs root\n");
        skip();
    }
    assert_int_equal(doorbell_open(&online, &doorbell, &error), 0);

    for (int round = 0; round < 3; round++) {
        doorbell_clear(doorbell);
        fork_children(1);
        assert_int_equal(poll(&(struct pollfd){doorbell_fd(doorbell), POLLIN, 0}, 1, 30000), 1);
        fork_children(150);
    }
    doorbell_free(doorbell);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_grow_with_calm_while_the_doorbell_listens),
        cmocka_unit_test(test_doorbell_rings_again_after_it_has_overflowed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
