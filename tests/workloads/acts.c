/* Acts out its arguments in turn: the things that processes do which a profiler can get wrong. It
 * is built twice, at one fixed address, with different names for BURN. */

#include <dlfcn.h>
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "acts.h"

DEFINE_BURN(BURN)
DEFINE_BURN(burn_half)
DEFINE_BURN(burn_third)
DEFINE_BURN(burn_sixth)

static void act(char **words);

static int number(const char *word) {
    return (int)strtol(word, nullptr, 10);
}

static void *act_in_thread(void *words) {
    act(words);
    return nullptr;
}

static void burn_shares(int ms) {
    for (; ms > 0; ms -= 120) {
        burn_half(60);
        burn_third(40);
        burn_sixth(20);
    }
}

static void burn_in_library(const char *path, int ms) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());

    void (*const *entry)(int) = dlsym(library, "entry");
    dprintf(STDERR_FILENO, "%p\n", (void *)*entry);
    (*entry)(ms);
    dlclose(library);
}

/* Each mapping makes the kernel write a record. */
static void flood(int n) {
    for (int i = 0; i < n; i++)
        munmap(mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void wait_for_input(void) {
    char byte;

    dprintf(STDERR_FILENO, "waiting\n");
    if (read(STDIN_FILENO, &byte, 1) != 1)
        exit(0);
}

/* The child takes `pid`, unless that is 0. */
static pid_t fork_as(pid_t pid) {
    struct clone_args arguments = {
        .exit_signal = SIGCHLD,
        .set_tid = (uintptr_t)&pid,
        .set_tid_size = 1,
    };

    pid_t child = pid ? (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();
    if (child < 0)
        err(1, "cannot fork");
    return child;
}

/* A child acts out the words up to "end". Returns the word after that. */
static char **act_in_child(char **words, bool reuse_pid) {
    static pid_t child;
    char **end = words;

    while (strcmp(*end, "end") != 0)
        end++;

    child = fork_as(reuse_pid ? child : 0);
    if (child == 0) {
        *end = nullptr;
        act(words);
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    return end + 1;
}

/* The rest of the words are acted out by a new thread. */
static void hand_over(char **words, bool leave) {
    pthread_t thread;

    pthread_create(&thread, nullptr, act_in_thread, words);
    if (leave)
        pthread_exit(nullptr);
    pthread_join(thread, nullptr);
    exit(0);
}

static void act(char **words) {
    while (*words) {
        const char *verb = *words++;

        if (strcmp(verb, "burn") == 0)
            BURN(number(*words++));
        else if (strcmp(verb, "shares") == 0)
            burn_shares(number(*words++));
        else if (strcmp(verb, "rename") == 0)
            prctl(PR_SET_NAME, *words++);
        else if (strcmp(verb, "flood") == 0)
            flood(number(*words++));
        else if (strcmp(verb, "wait") == 0)
            wait_for_input();
        else if (strcmp(verb, "library") == 0) {
            burn_in_library(words[0], number(words[1]));
            words += 2;
        } else if (strcmp(verb, "fork") == 0 || strcmp(verb, "refork") == 0)
            words = act_in_child(words, *verb == 'r');
        else if (strcmp(verb, "thread") == 0 || strcmp(verb, "leave") == 0)
            hand_over(words, *verb == 'l');
        else if (strcmp(verb, "exec") == 0) {
            execv(words[0], words);
            err(1, "cannot run %s", words[0]);
        } else
            errx(1, "unknown act '%s'", verb);
    }
}

int main(int argc, char **argv) {
    act(argv + 1);
    return 0;
}
