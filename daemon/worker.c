#include "daemon/worker.h"

#include <sys/eventfd.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/thread.h"

typedef struct Job {
    void (*run)(void *data);
    bool (*run_quietly)(void *data);
    void (*done)(void *data);
    void *data;
    struct Job *prev, *next;
} Job;

struct Worker {
    pthread_t thread;
    int event_fd;
    sd_event_source *source;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    Job *queued;
    Job *finished; /* the descriptor counts these */
    Job *quiet;    /* finished after all of those */
    bool quitting;
};

static void worker_announce(Worker *worker) {
    eventfd_t count;
    Job *job;

    DL_COUNT(worker->quiet, job, count);
    DL_CONCAT(worker->finished, worker->quiet);
    worker->quiet = nullptr;
    eventfd_write(worker->event_fd, count);
}

static void *worker_main(void *userdata) {
    Worker *worker = userdata;

    pthread_mutex_lock(&worker->lock);
    while (worker->queued || !worker->quitting) {
        Job *job = worker->queued;

        if (!job) {
            pthread_cond_wait(&worker->wake, &worker->lock);
            continue;
        }
        DL_DELETE(worker->queued, job);
        pthread_mutex_unlock(&worker->lock);

        if (job->run)
            job->run(job->data);
        bool urgent = job->run_quietly ? job->run_quietly(job->data) : job->done != nullptr;

        pthread_mutex_lock(&worker->lock);
        if (job->done)
            DL_APPEND(worker->quiet, job);
        else
            free(job);
        if (urgent)
            worker_announce(worker);
    }
    worker_announce(worker);
    pthread_mutex_unlock(&worker->lock);
    return nullptr;
}

/* Any `done` may free the worker, so one job is taken at a time and the worker is then let be. */
static bool worker_complete_one(Worker *worker) {
    eventfd_t count;

    pthread_mutex_lock(&worker->lock);
    _cleanup_free_ Job *job = worker->finished;
    if (job) {
        DL_DELETE(worker->finished, job);
        eventfd_read(worker->event_fd, &count);
    }
    pthread_mutex_unlock(&worker->lock);

    if (job)
        job->done(job->data);
    return job;
}

void worker_collect(Worker *worker) {
    Job *job, *next;

    pthread_mutex_lock(&worker->lock);
    Job *jobs = worker->finished ? nullptr : TAKE_PTR(worker->quiet);
    pthread_mutex_unlock(&worker->lock);

    DL_FOREACH_SAFE(jobs, job, next) {
        job->done(job->data);
        free(job);
    }
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    worker_complete_one(userdata);
    return 0;
}

int worker_new(sd_event *loop, const char *name, Worker **ret) {
    _cleanup_(sd_event_source_unrefp) sd_event_source *source = nullptr;
    _cleanup_free_ Worker *worker = NEW(Worker, 1);

    _cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    if (fd < 0)
        return negative_errno();

    /* One turn of the loop can submit many jobs but completes only one, so these go first. */
    int r = sd_event_add_io(loop, &source, fd, EPOLLIN, on_finished, worker);
    if (r >= 0)
        r = sd_event_source_set_priority(source, SD_EVENT_PRIORITY_NORMAL - 1);
    if (r < 0)
        return r;

    *worker = (Worker){
        .event_fd = fd,
        .source = source,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    r = thread_start(&worker->thread, name, worker_main, worker);
    if (r < 0) {
        source = sd_event_source_unref(source);
        return r;
    }

    TAKE_FD(fd);
    TAKE_PTR(source);
    *ret = TAKE_PTR(worker);
    return 0;
}

void worker_free(Worker *worker) {
    /* A `done` that frees the worker while it is being freed has nothing left to ask for. */
    if (!worker || worker->quitting)
        return;

    pthread_mutex_lock(&worker->lock);
    worker->quitting = true;
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, nullptr);

    /* With the thread gone, what a `done` still submits runs here. */
    while (worker_complete_one(worker))
        worker_main(worker);

    sd_event_source_disable_unref(worker->source);
    close(worker->event_fd);
    free(worker);
}

static void worker_queue(Worker *worker, const Job *job) {
    Job *copy = xmemdup(job, sizeof(*job));

    pthread_mutex_lock(&worker->lock);
    DL_APPEND(worker->queued, copy);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
}

void worker_submit(Worker *worker, void (*run)(void *data), void (*done)(void *data), void *data) {
    worker_queue(worker, &(Job){.run = run, .done = done, .data = data});
}

void worker_submit_quietly(Worker *worker, bool (*run)(void *data), void (*done)(void *data),
                           void *data) {
    worker_queue(worker, &(Job){.run_quietly = run, .done = done, .data = data});
}
