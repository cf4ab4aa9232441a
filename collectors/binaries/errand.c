#include "collectors/binaries/errand.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "common/alloc.h"

#define STUCK_THREADS_MAX 32

struct ErrandThread {
    pthread_t id;
    sem_t started, finished;
    void (*run)(void *data); /* NULL: exit */
    void (*discard)(void *data);
    void *data;

    /* Whoever sets it first decides: the thread that the errand is done, or the caller that the
     * thread is abandoned. */
    atomic_bool decided;
};

static atomic_int n_stuck;

static void *thread_main(void *userdata) {
    ErrandThread *thread = userdata;

    pthread_setname_np(pthread_self(), "tacho-files");
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&thread->started));
        if (!thread->run)
            return NULL;
        thread->run(thread->data);
        if (atomic_exchange(&thread->decided, true))
            break;
        sem_post(&thread->finished);
    }

    thread->discard(thread->data);
    free(thread);
    n_stuck--;
    pthread_detach(pthread_self());
    return NULL;
}

static int thread_new(ErrandThread **ret) {
    _cleanup_free_ ErrandThread *thread = NEW(ErrandThread, 1);
    sigset_t all, previous;

    if (n_stuck >= STUCK_THREADS_MAX)
        return -EAGAIN;
    sem_init(&thread->started, 0, 0);
    sem_init(&thread->finished, 0, 0);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int r = pthread_create(&thread->id, NULL, thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (r != 0)
        return -EAGAIN;

    *ret = TAKE_PTR(thread);
    return 0;
}

int errand_start(Errands *errands, void (*run)(void *data), void *data) {
    int r = errands->thread ? 0 : thread_new(&errands->thread);
    if (r < 0)
        return r;

    errands->thread->run = run;
    errands->thread->data = data;
    errands->thread->decided = false;
    sem_post(&errands->thread->started);
    return 0;
}

static bool errand_wait_tick(Errands *errands) {
    struct timespec deadline = waiter_next_tick();

    if (sem_clockwait(&errands->thread->finished, CLOCK_MONOTONIC, &deadline) == 0)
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
    if (atomic_exchange(&errands->thread->decided, true)) {
        errand_finish(errands);
        return 0;
    }
    n_stuck++;
    errands->thread = NULL;
    return -ETIMEDOUT;
}

void errands_done(Errands *errands) {
    if (!errands->thread)
        return;

    errand_start(errands, NULL, NULL);
    pthread_join(errands->thread->id, NULL);
    free(TAKE_PTR(errands->thread));
}
