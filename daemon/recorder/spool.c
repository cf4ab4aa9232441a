#include "daemon/recorder/spool.h"

#include "collectors/host/host.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/io.h"
#include "daemon/worker.h"

#define QUEUED_MAX (16 * MIB)
#define STALL_TIME (10 * NSEC_PER_SEC)

/* With the second that a batch waits, this keeps what a power cut takes below ten seconds. */
#define SYNC_INTERVAL (5 * NSEC_PER_SEC)

/* One drain can fill several batches. */
#define SPARES_MAX 4

/* Larger batches come in a row, and the next one needs the buffer back. */
#define QUIET_SIZE_MAX (96 * KIB)

#define HOST_INFO_LIFETIME (10 * NSEC_PER_MINUTE)

struct Spool {
    SpoolConfig config;
    Worker *worker;

    /* The event loop's. */
    size_t queued;
    uint64_t progressed;
    Buffer spares[SPARES_MAX]; /* save growing, and faulting in, a new buffer for each batch */
    size_t n_spares;

    /* The disk thread's. */
    PerfHeader header;
    uint64_t described, synced;
    int fd;
    ZSTD_CCtx *packer; /* outlasts the journals, since a new one has every page to fault in */
    Journal *journal;
    Error broken; /* why there is no journal */
};

int spool_new(sd_event *loop, const SpoolConfig *config, PerfHeader *header, Spool **ret) {
    _cleanup_free_ Spool *spool = NEW(Spool, 1);

    int r = worker_new(loop, "tacho-disk", &spool->worker);
    if (r < 0)
        return r;

    spool->config = *config;
    spool->header = TAKE_STRUCT(*header);
    spool->fd = -1;
    spool->packer = config->compress ? packer_new() : nullptr;
    *ret = TAKE_PTR(spool);
    return 0;
}

void spool_free(Spool *spool) {
    if (!spool)
        return;

    worker_free(spool->worker);
    perf_header_done(&spool->header);
    ZSTD_freeCCtx(spool->packer);
    while (spool->n_spares > 0)
        buffer_done(&spool->spares[--spool->n_spares]);
    free(spool);
}

static int spool_describe_host(Spool *spool, const SpoolJob *job, Error *error) {
    HostInfo host = {};

    if (spool->described > 0 && !job->host_changed &&
        job->window < spool->described + HOST_INFO_LIFETIME)
        return 0;

    int r = host_collect(&host, error);
    if (r < 0)
        return r;

    host_info_done(&spool->header.host);
    spool->header.host = host;
    spool->described = job->window;
    return 0;
}

static int write_failed(int code, Error *error) {
    return io_write_error(error, code, "cannot write the recording");
}

static int spool_open(Spool *spool, const SpoolJob *job, Error *error) {
    const SpoolConfig *config = &spool->config;

    int r = spool_describe_host(spool, job, error);
    if (r < 0)
        return r;

    spool->fd = config->sink.open(config->sink_userdata, job->start_wall, error);
    if (spool->fd < 0)
        return spool->fd;

    spool->synced = spool->header.reference_time = job->window;
    spool->header.reference_wall = job->start_wall;
    r = journal_create(spool->fd, &spool->header, spool->packer, &spool->journal);
    return r < 0 ? write_failed(r, error) : 0;
}

static int spool_append(Spool *spool, SpoolJob *job) {
    int r = journal_append(spool->journal, &job->batch);
    if (r < 0)
        return r;

    job->written = true;
    job->journal_size = journal_size(spool->journal);

    if (!spool->config.durable || job->closes || job->batch.until < spool->synced + SYNC_INTERVAL)
        return 0;
    spool->synced = job->batch.until;
    return fdatasync(spool->fd) < 0 ? negative_errno() : 0;
}

static void spool_close(Spool *spool, SpoolJob *job) {
    const SpoolConfig *config = &spool->config;
    Error *error = job->written ? &job->error : nullptr; /* the first failure says most */

    journal_free(TAKE_PTR(spool->journal));
    if (spool->fd >= 0)
        job->closed = config->sink.close(config->sink_userdata, TAKE_FD(spool->fd), error) >= 0;
}

/* Returns whether the outcome cannot wait. */
static bool spool_job_run(void *data) {
    SpoolJob *job = data;
    Spool *spool = job->spool;

    if (job->opens)
        spool_open(spool, job, &spool->broken);

    if (spool->journal) {
        int r = spool_append(spool, job);
        if (r < 0) {
            write_failed(r, &spool->broken);
            journal_free(TAKE_PTR(spool->journal));
        }
    }
    if (!spool->journal)
        job->error = spool->broken;

    if (job->closes)
        spool_close(spool, job);
    return *job->error.message || job->batch.records.size >= QUIET_SIZE_MAX;
}

static size_t spool_job_size(const SpoolJob *job) {
    return sizeof(*job) + job->batch.records.capacity + job->batch.notes.capacity;
}

static void spool_job_done(void *data) {
    _cleanup_free_ SpoolJob *job = data;
    Spool *spool = job->spool;

    spool->queued -= spool_job_size(job);
    spool->progressed = clock_now();
    spool->config.done(spool->config.userdata, job);

    /* One that a burst has left far too large is not worth its memory. */
    Buffer *records = &job->batch.records;
    if (spool->n_spares < SPARES_MAX && records->size > records->capacity / 4) {
        records->size = 0;
        spool->spares[spool->n_spares++] = TAKE_STRUCT(*records);
    }
    journal_batch_done(&job->batch);
}

void spool_submit(Spool *spool, const SpoolJob *job, JournalBatch *batch) {
    SpoolJob *copy = xmemdup(job, sizeof(*job));
    uint64_t now = clock_now();

    copy->spool = spool;
    copy->start_wall = clock_wall() - (now - job->window);
    copy->batch = TAKE_STRUCT(*batch);

    if (spool->n_spares > 0)
        batch->records = spool->spares[--spool->n_spares];

    if (spool->queued == 0)
        spool->progressed = now;
    spool->queued += spool_job_size(copy);
    worker_submit_quietly(spool->worker, spool_job_run, spool_job_done, copy);
}

void spool_collect(Spool *spool) {
    worker_collect(spool->worker);
}

void spool_barrier(Spool *spool, void (*done)(void *userdata), void *userdata) {
    worker_submit(spool->worker, nullptr, done, userdata);
}

bool spool_is_full(const Spool *spool) {
    return spool->queued >= QUEUED_MAX;
}

bool spool_is_stalled(const Spool *spool, uint64_t now) {
    return spool->queued > 0 && now > spool->progressed + STALL_TIME;
}
