/* Usage: crowd N
 * Starts N idle processes, each of 10 threads and about 65 executable mappings, prints a line, and
 * keeps them until standard input closes. */

#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 10
#define LIBRARIES 61

/* As the loader would lay them out: read-only, code, read-only, data. */
static void map_libraries(void) {
    static const int access[] = {PROT_READ, PROT_READ | PROT_EXEC, PROT_READ,
                                 PROT_READ | PROT_WRITE};
    long page = sysconf(_SC_PAGESIZE);
    glob_t found;

    if (glob("/usr/lib/*-linux-gnu/lib*.so.*.*", 0, nullptr, &found) != 0 ||
        found.gl_pathc < LIBRARIES)
        errx(1, "too few libraries");

    for (size_t i = 0; i < LIBRARIES; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        for (int part = 0; part < 4; part++)
            if (mmap(nullptr, page, access[part], MAP_PRIVATE, fd, part * page) == MAP_FAILED)
                err(1, "cannot map %s", found.gl_pathv[i]);
        close(fd);
    }
    globfree(&found);
}

static void *idle(void *unused) {
    char byte;

    _exit(read(STDIN_FILENO, &byte, 1) < 0);
}

int main(int argc, char **argv) {
    int started[2];
    char byte;

    if (argc != 2 || pipe(started) < 0)
        errx(2, "usage: crowd N");

    map_libraries();
    for (long n = strtol(argv[1], nullptr, 10); n > 0; n--) {
        pid_t pid = fork();
        pthread_t thread;

        if (pid < 0)
            err(1, "cannot fork");
        if (pid > 0)
            continue;

        for (int i = 1; i < THREADS; i++)
            if (pthread_create(&thread, nullptr, idle, nullptr) != 0)
                errx(1, "cannot start a thread");
        close(started[1]);
        idle(nullptr);
    }

    close(started[1]);
    if (read(started[0], &byte, 1) == 0)
        dprintf(STDOUT_FILENO, "ready\n");
    while (wait(nullptr) > 0)
        continue;
    return 0;
}
