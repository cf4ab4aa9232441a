/* Waits in known ways, and prints for each the nanoseconds that it was not running.
 *
 *   waits known             sleeps, takes a lock, reads a pipe, and naps many times
 *   waits twins             naps from two places, often and briefly or seldom and long
 *   waits cousins UP N US   the same from UP calls further up; N long ones of US microseconds
 *   waits crowded           computes beside another thread on one CPU
 *   waits stuck             never wakes
 *   waits switches N WORK   two threads on one CPU take N turns each, of WORK additions
 */

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

/* Makes stack copies nearly as large as they get. */
#define LARGE_FRAME 36000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static int there[2], back[2];
static long turns, work;
static volatile long sink;

static long clock_ns(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long time_off_cpu(void) {
    return clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* For a thread that computes: the other clock also counts what a hypervisor steals from it. */
static long time_queued(void) {
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    char line[128];

    if (!file || !fgets(line, sizeof(line), file))
        exit(1);
    fclose(file);
    return strtol(line + strcspn(line, " "), nullptr, 10);
}

static long (*time_waited)(void) = time_off_cpu;

FRAME long measure(void (*wait)(void)) {
    long before = time_waited();

    wait();
    return time_waited() - before;
}

#define REPORT(function) printf(#function " %ld\n", measure(function))

static void pass(int fd) {
    if (write(fd, "", 1) != 1)
        exit(1);
}

static void await(int fd) {
    if (read(fd, &(char){0}, 1) != 1)
        exit(1);
}

static void compute(long n) {
    for (long i = 0; i < n; i++)
        sink += i;
}

FRAME void in_sleep(void) {
    usleep(300000);
}

FRAME void in_lock(void) {
    pthread_mutex_lock(&lock);
}

FRAME void in_pipe(void) {
    await(there[0]);
}

FRAME void in_naps(void) {
    for (int i = 0; i < 400; i++)
        usleep(1000);
}

static void *hold_then_write(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&locked);
    usleep(200000);
    pthread_mutex_unlock(&lock);
    usleep(250000);
    pass(there[1]);
    return nullptr;
}

static void play_known(void) {
    pthread_t thread;

    REPORT(in_sleep);
    pthread_barrier_init(&locked, nullptr, 2);
    pthread_create(&thread, nullptr, hold_then_write, nullptr);
    pthread_barrier_wait(&locked);
    REPORT(in_lock);
    REPORT(in_pipe);
    pthread_join(thread, nullptr);
    REPORT(in_naps);
}

FRAME void in_brief(void) {
    usleep(1000);
}

FRAME void in_long(void) {
    usleep(40000);
}

static void play_twins(void) {
    long brief = 0, seldom = 0;

    for (int i = 1; i <= 500; i++) {
        brief += measure(in_brief);
        if (i % 100 == 50)
            seldom += measure(in_long);
    }
    printf("in_brief %ld\nin_long %ld\n", brief, seldom);
}

FRAME void nap_below(int depth, int microseconds) { // NOLINT(misc-no-recursion)
    if (depth > 0)
        nap_below(depth - 1, microseconds);
    else
        usleep(microseconds);
    sink++;
}

FRAME void far_brief(int depth) {
    nap_below(depth, 100);
    sink++;
}

FRAME void far_long(int depth, int microseconds) {
    nap_below(depth, microseconds);
    sink++;
}

static void play_cousins(int depth, int rounds, int microseconds) {
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 1000 / rounds + 50; i++)
            far_brief(depth);
        far_long(depth, microseconds);
    }
}

static void stay_on_this_cpu(void) {
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

FRAME void in_crowd(void) {
    for (long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 200000000;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        compute(100000);
}

static void *compete(void *unused) {
    for (;;)
        compute(100000);
    return nullptr;
}

FRAME void in_stuck(void) {
    await(there[0]);
}

FRAME void *answer_turns(void *unused) {
    volatile char frame[LARGE_FRAME] = {};

    sink = frame[0];
    for (long i = 0; i < turns; i++) {
        await(there[0]);
        compute(work);
        pass(back[1]);
    }
    return nullptr;
}

FRAME void in_turns(void) {
    volatile char frame[LARGE_FRAME] = {};

    sink = frame[0];
    for (long i = 0; i < turns; i++) {
        compute(work);
        pass(there[1]);
        await(back[0]);
    }
}

static int number(const char *word) {
    return (int)strtol(word, nullptr, 10);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;

    if (pipe(there) < 0 || pipe(back) < 0)
        return 1;

    if (strcmp(mode, "known") == 0)
        play_known();
    else if (strcmp(mode, "twins") == 0)
        play_twins();
    else if (strcmp(mode, "cousins") == 0 && argc == 5)
        play_cousins(number(argv[2]), number(argv[3]), number(argv[4]));
    else if (strcmp(mode, "stuck") == 0)
        in_stuck();
    else if (strcmp(mode, "crowded") == 0) {
        stay_on_this_cpu();
        pthread_create(&thread, nullptr, compete, nullptr);
        time_waited = time_queued;
        REPORT(in_crowd);
    } else if (strcmp(mode, "switches") == 0 && argc == 4) {
        turns = number(argv[2]);
        work = number(argv[3]);
        stay_on_this_cpu();
        pthread_create(&thread, nullptr, answer_turns, nullptr);

        long start = clock_ns(CLOCK_MONOTONIC);
        REPORT(in_turns);
        printf("elapsed %ld\n", clock_ns(CLOCK_MONOTONIC) - start);
    } else
        return 2;
    return 0;
}
