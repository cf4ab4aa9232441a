#include "collectors/binaries/errand.h"

#include <stdatomic.h>

#include "common/alloc.h"
#include "common/thread.h"

#define STUCK_THREADS_MAX 32

typedef enum ErrandState {
    ERRAND_IDLE,
    ERRAND_RUNNING,
    ERRAND_ABANDONED, /* the thread cleans up after itself, if it ever comes back */
    ERRAND_QUIT,
} ErrandState;

struct ErrandThread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    ErrandState state;

    void (*run)(void *data);
    void (*discard)(void *data);
    void *data;
};

static atomic_int n_stuck;

/* Moves the state on if it is `from`, and returns what it was. */
static ErrandState runner_move(ErrandThread *thread, ErrandState from, ErrandState to) {
    pthread_mutex_lock(&thread->lock);
    ErrandState state = thread->state;
    if (state == from)
        thread->state = to;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    return state;
}

/* Waits while the state is `from`, but not past the deadline if there is one. */
static ErrandState runner_await(ErrandThread *thread, ErrandState from,
                                const struct timespec *deadline) {
    pthread_mutex_lock(&thread->lock);
    for (int r = 0; r == 0 && thread->state == from;)
        r = deadline
                ? pthread_cond_clockwait(&thread->changed, &thread->lock, CLOCK_MONOTONIC, deadline)
                : pthread_cond_wait(&thread->changed, &thread->lock);
    ErrandState state = thread->state;
    pthread_mutex_unlock(&thread->lock);
    return state;
}

static void *runner_main(void *userdata) {
    ErrandThread *thread = userdata;

    do {
        ErrandState state = runner_await(thread, ERRAND_IDLE, nullptr);
        if (state == ERRAND_QUIT)
            return nullptr;
        if (state == ERRAND_RUNNING)
            thread->run(thread->data);
    } while (runner_move(thread, ERRAND_RUNNING, ERRAND_IDLE) == ERRAND_RUNNING);

    thread->discard(thread->data);
    free(thread);
    n_stuck--;
    pthread_detach(pthread_self());
    return nullptr;
}

static int runner_new(ErrandThread **ret) {
    _cleanup_free_ ErrandThread *thread = NEW(ErrandThread, 1);

    *thread =
        (ErrandThread){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (n_stuck >= STUCK_THREADS_MAX ||
        thread_start(&thread->id, "tacho-files", runner_main, thread) < 0)
        return -EAGAIN;

    *ret = TAKE_PTR(thread);
    return 0;
}

int errand_start(Errands *errands, void (*run)(void *data), void *data) {
    int r = errands->thread ? 0 : runner_new(&errands->thread);
    if (r < 0)
        return r;

    errands->thread->run = run;
    errands->thread->data = data;
    runner_move(errands->thread, ERRAND_IDLE, ERRAND_RUNNING);
    return 0;
}

static bool errand_wait_tick(Errands *errands) {
    struct timespec deadline = waiter_next_tick();

    if (runner_await(errands->thread, ERRAND_RUNNING, &deadline) == ERRAND_IDLE)
        return true;
    waiter_tick(&errands->waiter);
    return false;
}

void errand_finish(Errands *errands) {
    while (!errand_wait_tick(errands))
        continue;
}

int errand_run(Errands *errands, void (*run)(void *data), void (*discard)(void *data), void *data) {
    int r = errand_start(errands, run, data);
    if (r < 0) {
        discard(data);
        return r;
    }

    for (int i = 0; i < WAIT_STALL_TICKS; i++)
        if (errand_wait_tick(errands))
            return 0;

    errands->thread->discard = discard;
    if (runner_move(errands->thread, ERRAND_RUNNING, ERRAND_ABANDONED) == ERRAND_IDLE)
        return 0;
    n_stuck++;
    errands->thread = nullptr;
    return -ETIMEDOUT;
}

void errands_done(Errands *errands) {
    if (!errands->thread)
        return;

    runner_await(errands->thread, ERRAND_RUNNING, nullptr);
    runner_move(errands->thread, ERRAND_IDLE, ERRAND_QUIT);
    pthread_join(errands->thread->id, nullptr);
    free(TAKE_PTR(errands->thread));
}
