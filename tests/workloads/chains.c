/* Plays scenes whose call chains are known: chains MILLISECONDS SCENE... [exec PROGRAM ARGUMENT...]
 * Each gets that much CPU time, with a marker lying on the stack. */

#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define DEPTH 500

static volatile long sink;
static volatile sig_atomic_t signalled;
static const char *volatile word = "x";

FRAME void spin(void) {
    for (int i = 0; i < 200000; i++)
        sink += i;
}

FRAME long tiny_leaf(long value) {
    return value + sink;
}

/* Mostly prologue and epilogue. */
FRAME long with_saves(long a, long b, long c, long d) {
    return tiny_leaf(a) * b + (long)strlen(word) * c + d * a;
}

FRAME void scene_calls(void) {
    for (long i = 0; i < 50000; i++)
        sink = with_saves(i, sink, sink, sink);
}

FRAME void scene_plain(void) {
    spin();
}

FRAME void on_signal(int number) {
    spin();
    signalled = 1;
}

FRAME void await_signal(void) {
    while (!signalled)
        continue;
}

FRAME void scene_signal(void) {
    signalled = 0;
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, nullptr);
    await_signal();
}

FRAME void on_hail(int number) {
    signalled = 1;
}

/* Mostly the kernel, as it enters a handler and returns from it. */
FRAME void scene_hail(void) {
    pid_t self = getpid();

    signal(SIGUSR1, on_hail);
    for (int i = 0; i < 200; i++)
        kill(self, SIGUSR1);
}

FRAME void scene_vdso(void) {
    struct timespec now;

    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void scene_syscall(void) {
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);

    sink = read(fd, zeros, sizeof(zeros));
    close(fd);
}

FRAME void realigned(size_t size) {
    char aligned[64] __attribute__((aligned(64)));

    KEEP(aligned);
    KEEP(alloca(size));
    spin();
}

FRAME void scene_realign(void) {
    realigned(strlen(word) * 100);
}

FRAME void descend(int depth) { // NOLINT(misc-no-recursion)
    char room[160];

    KEEP(room);
    if (depth > 1)
        descend(depth - 1);
    else
        for (int i = 0; i < 10; i++)
            spin();
}

FRAME void scene_deep(void) {
    descend(DEPTH);
}

/* A little more than a sample's copy. */
FRAME void scene_tall(void) {
    descend(DEPTH / 2);
}

FRAME void huge_frame(void) {
    char room[200000];

    memset(room, 0, 256);
    KEEP(room);
    spin();
}

FRAME void scene_huge(void) {
    huge_frame();
}

static const struct Scene {
    const char *name;
    void (*play)(void);
} scenes[] = {
    {"calls", scene_calls}, {"plain", scene_plain},     {"signal", scene_signal},
    {"vdso", scene_vdso},   {"syscall", scene_syscall}, {"realign", scene_realign},
    {"deep", scene_deep},   {"huge", scene_huge},       {"tall", scene_tall},
    {"hail", scene_hail},
};

static clock_t duration;

/* The marker is spelt backwards here, so that only the stack has it. */
FRAME void repeat(void (*play)(void)) {
    static const char backwards[] = "kcats-eht-no-terces";
    char marker[sizeof(backwards)] __attribute__((aligned(8))) = {};

    for (size_t i = 0; i + 1 < sizeof(backwards); i++)
        marker[i] = ((const volatile char *)backwards)[sizeof(backwards) - 2 - i];
    KEEP(marker);

    for (clock_t end = clock() + duration; clock() < end;)
        play();
}

FRAME void *thread_main(void *unused) {
    repeat(scene_plain);
    return nullptr;
}

int main(int argc, char **argv) {
    pthread_t thread;

    if (argc < 3)
        return 2;
    duration = strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000);

    for (char **name = argv + 2; *name; name++) {
        if (strcmp(*name, "exec") == 0 && name[1])
            return execv(name[1], name + 1);
        if (strcmp(*name, "thread") == 0 &&
            pthread_create(&thread, nullptr, thread_main, nullptr) == 0)
            pthread_join(thread, nullptr);
        for (size_t i = 0; i < sizeof(scenes) / sizeof(scenes[0]); i++)
            if (strcmp(*name, scenes[i].name) == 0)
                repeat(scenes[i].play);
    }
    return 0;
}
