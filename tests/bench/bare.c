/* Usage: bare HZ SECONDS FILE [WINDOW_SECONDS]
 * The least that a recorder can do: drain the rings, compress, write. Prints the sample count.
 * With windows, it drains only as often as tacho's promises about kill -9 and power cuts demand,
 * and makes each window last under a name of its own. */

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zstd.h>

#define RING_SIZE ((size_t)2 << 20)
#define USEC_PER_SEC 1000000L
#define DRAINS_PER_SECOND 10
#define SECONDS_AT_RISK 2

static struct perf_event_mmap_page *ring_open(int cpu, long frequency) {
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .freq = 1,
        .sample_freq = frequency,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
        .exclude_idle = 1,
    };

    int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);
    void *ring =
        mmap(nullptr, RING_SIZE + sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        err(1, "cannot sample CPU %d", cpu);
    return ring;
}

static void compress_to(int fd, ZSTD_CCtx *zstd, const void *data, size_t size) {
    static char room[ZSTD_COMPRESSBOUND(RING_SIZE)];
    ZSTD_outBuffer out = {room, sizeof(room), 0};

    ZSTD_compressStream2(zstd, &out, &(ZSTD_inBuffer){data, size, 0}, ZSTD_e_flush);
    if (write(fd, room, out.pos) < 0)
        err(1, "cannot write");
}

static unsigned long ring_drain(struct perf_event_mmap_page *ring, int fd, ZSTD_CCtx *zstd) {
    const char *data = (const char *)ring + ring->data_offset;
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
    unsigned long n = 0;

    for (uint64_t at = tail; at < head; n++)
        at += ((const struct perf_event_header *)(data + at % RING_SIZE))->size;

    for (size_t size; tail < head; tail += size) {
        size = MIN(head - tail, RING_SIZE - tail % RING_SIZE);
        compress_to(fd, zstd, data + tail % RING_SIZE, size);
    }
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
    return n;
}

static int file_create(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static void window_close(int fd, const char *path, long number) {
    char name[PATH_MAX];

    snprintf(name, sizeof(name), "%s.%ld", path, number);
    if (fsync(fd) < 0 || close(fd) < 0 || rename(path, name) < 0)
        err(1, "cannot close a window");

    int folder = open(dirname(name), O_RDONLY | O_CLOEXEC);
    if (fsync(folder) < 0 || close(folder) < 0)
        err(1, "cannot close a window");
}

int main(int argc, char **argv) {
    static struct perf_event_mmap_page *rings[8192];
    int n_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    unsigned long n_samples = 0;

    if (argc != 4 && argc != 5)
        errx(2, "usage: bare HZ SECONDS FILE [WINDOW_SECONDS]");

    long window = argc == 5 ? strtol(argv[4], nullptr, 10) * USEC_PER_SEC : 0;
    long pause = window ? SECONDS_AT_RISK * USEC_PER_SEC : USEC_PER_SEC / DRAINS_PER_SECOND;
    int fd = file_create(argv[3]);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
    for (int cpu = 0; cpu < n_cpus; cpu++)
        rings[cpu] = ring_open(cpu, strtol(argv[1], nullptr, 10));

    for (long time = pause; time <= strtol(argv[2], nullptr, 10) * USEC_PER_SEC; time += pause) {
        usleep(pause);
        for (int cpu = 0; cpu < n_cpus; cpu++)
            n_samples += ring_drain(rings[cpu], fd, zstd);
        if (window && time % window == 0) {
            window_close(fd, argv[3], time / window);
            fd = file_create(argv[3]);
            ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
        }
    }
    printf("%lu\n", n_samples);
    return 0;
}
