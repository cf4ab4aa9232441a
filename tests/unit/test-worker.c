#include <semaphore.h>
#include <string.h>

#include "daemon/worker.h"
#include "tests/unit/unit.h"

#define PATIENCE_USEC 30000000

typedef struct Bench {
    sd_event *loop;
    Worker *worker;
    sem_t reached;
    char done[8]; /* the jobs' names, in the order of their `done` */
} Bench;

typedef struct Task {
    Bench *bench;
    char name;
    bool urgent;
} Task;

static bool task_run(void *data) {
    return ((Task *)data)->urgent;
}

static void task_done(void *data) {
    Task *task = data;

    *strchr(task->bench->done, '\0') = task->name;
}

static void bench_reach(void *data) {
    sem_post(&((Bench *)data)->reached);
}

/* Returns once the thread is through with it. */
static void bench_submit(Bench *bench, Task *task) {
    worker_submit_quietly(bench->worker, task_run, task_done, task);
    worker_submit(bench->worker, bench_reach, nullptr, bench);
    sem_wait(&bench->reached);
}

static int setup(void **state) {
    static Bench bench;

    *state = memset(&bench, 0, sizeof(bench));
    return sem_init(&bench.reached, 0, 0) < 0 || sd_event_new(&bench.loop) < 0 ||
           worker_new(bench.loop, "test", &bench.worker) < 0;
}

static int teardown(void **state) {
    Bench *bench = *state;

    worker_free(bench->worker);
    sd_event_unref(bench->loop);
    return sem_destroy(&bench->reached);
}

static void test_a_quiet_job_waits_to_be_collected_or_freed(void **state) {
    Bench *bench = *state;
    Task first = {bench, 'a', false}, second = {bench, 'b', false};

    bench_submit(bench, &first);
    assert_int_equal(sd_event_run(bench->loop, 0), 0);
    worker_collect(bench->worker);
    assert_string_equal(bench->done, "a");

    bench_submit(bench, &second);
    worker_free(TAKE_PTR(bench->worker));
    assert_string_equal(bench->done, "ab");
}

static void test_an_urgent_job_keeps_its_place_among_quiet_ones(void **state) {
    Bench *bench = *state;
    Task tasks[] = {{bench, 'a', false}, {bench, 'b', true}, {bench, 'c', false}};

    for (size_t i = 0; i < ELEMENTSOF(tasks); i++)
        bench_submit(bench, &tasks[i]);
    worker_collect(bench->worker);
    assert_string_equal(bench->done, "");

    assert_true(sd_event_run(bench->loop, PATIENCE_USEC) > 0);
    assert_true(sd_event_run(bench->loop, PATIENCE_USEC) > 0);
    assert_int_equal(sd_event_run(bench->loop, 0), 0);
    worker_collect(bench->worker);
    assert_string_equal(bench->done, "abc");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_quiet_job_waits_to_be_collected_or_freed, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(test_an_urgent_job_keeps_its_place_among_quiet_ones, setup,
                                        teardown),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
