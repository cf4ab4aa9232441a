/* A JIT with one routine. Prints the path of its perf map, then takes each argument as a step:
 *   line=NAME   adds a line for the routine to the map
 *   burn=MS     runs the routine for that much CPU time
 *   sh=COMMAND  runs a command, with the path in $MAP
 * With $JIT_MEMFD set, the routine is in a shared memfd. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CODE_SIZE 128

__attribute__((noinline, aligned(4096))) static void routine(volatile long *count) {
#ifdef __x86_64__
    /* It keeps no frame pointer. */
    __asm__ volatile("xor %%ebp, %%ebp" : : : "rbp");
#endif
    while (--*count > 0)
        continue;
}

static void burn(void (*code)(volatile long *), long ms) {
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        code(&(volatile long){500000});
}

static int add_line(const char *path, void *code, const char *name) {
    FILE *map = fopen(path, "a");

    if (!map)
        return -1;
    fprintf(map, "%lx %x %s\n", (unsigned long)code, CODE_SIZE, name);
    return fclose(map);
}

int main(int argc, char **argv) {
    int fd = getenv("JIT_MEMFD") ? memfd_create("code", 0) : -1;
    char *code = mmap((void *)0x70000000, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    char path[64];

    if (code == MAP_FAILED || (fd >= 0 && ftruncate(fd, CODE_SIZE) < 0))
        return EXIT_FAILURE;
    memcpy(code, routine, CODE_SIZE);
    __builtin___clear_cache(code, code + CODE_SIZE);

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    setenv("MAP", path, 1);
    puts(path);
    fflush(stdout);

    for (int i = 1; i < argc; i++) {
        const char *value = strchr(argv[i], '=') + 1;

        if (*argv[i] == 'b')
            burn((void (*)(volatile long *))code, strtol(value, nullptr, 10));
        else if (*argv[i] == 'l' ? add_line(path, code, value) : system(value))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
