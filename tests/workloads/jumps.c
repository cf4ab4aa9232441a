/* Leaves frames in the unusual ways, for so much CPU time: jumps MILLISECONDS throw|swap|fault
 * Or sleeps in a signal handler, below so many frames: jumps DEPTH nap */

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define FRAME __attribute__((noinline, used)) static

static volatile long sink;
static sigjmp_buf back;

static _Unwind_Reason_Code stop_at(int version, _Unwind_Action actions,
                                   _Unwind_Exception_Class class, struct _Unwind_Exception *thrown,
                                   struct _Unwind_Context *context, void *limit) {
    if (_Unwind_GetCFA(context) > (uintptr_t)limit)
        siglongjmp(back, 1);
    return _URC_NO_REASON;
}

static void clean_up(const int *unused) {
    sink++;
}

FRAME void throw_inner(void *limit) {
    static struct _Unwind_Exception thrown;

    _Unwind_ForcedUnwind(&thrown, stop_at, limit);
}

/* The exception lands here, and goes on. */
FRAME void throw_middle(void *limit) {
    [[gnu::cleanup(clean_up)]] int guard = 0;

    throw_inner(limit);
}

FRAME void throw_outer(void) {
    char limit;

    throw_middle(&limit);
}

static ucontext_t mine, other;

FRAME void swap_back(void) {
    for (;;)
        swapcontext(&other, &mine);
}

FRAME void swap_over(void) {
    static char stack[1 << 16];

    if (!other.uc_stack.ss_sp) {
        getcontext(&other);
        other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
        makecontext(&other, swap_back, 0);
    }
    swapcontext(&mine, &other);
}

FRAME void on_fault(int number) {
    for (int i = 0; i < 100000; i++)
        sink += i;
    siglongjmp(back, 1);
}

/* The build puts these two side by side, and the second faults at its first byte. */
FRAME long never_called(long value) {
    return value * 3;
}

FRAME long fault_at_once(const long *pointer) {
    return *pointer;
}

FRAME void fault(void) {
    static const long *volatile nowhere;

    signal(SIGSEGV, on_fault);
    sink = fault_at_once(nowhere);
}

FRAME void on_nap(int number) {
    usleep(50000); // NOLINT(bugprone-signal-handler)
}

FRAME void nap(long depth) { // NOLINT(misc-no-recursion)
    if (depth > 1)
        nap(depth - 1);
    else {
        signal(SIGUSR1, on_nap);
        kill(getpid(), SIGUSR1);
    }
    sink++;
}

FRAME void play(const char *how) {
    if (sigsetjmp(back, *how == 'f'))
        return;
    if (strcmp(how, "throw") == 0)
        throw_outer();
    else if (strcmp(how, "swap") == 0)
        swap_over();
    else
        fault();
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    if (strcmp(argv[2], "nap") == 0) {
        nap(strtol(argv[1], nullptr, 10));
        return 0;
    }
    while (clock() < strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 100; i++)
            play(argv[2]);
    return 0;
}
