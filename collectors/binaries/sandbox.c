#include "collectors/binaries/sandbox.h"

#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/macro.h"

#define MEMORY_MAX (512 * MIB)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* A sanitizer's runtime, if one is linked in, needs terabytes of addresses and a way to report. */
extern void sanitizer(void) __asm__("__sanitizer_print_stack_trace") __attribute__((weak));

static int limit_resources(void) {
    closefrom(STDERR_FILENO + 1);
    close(STDOUT_FILENO);
    if (!sanitizer)
        close(STDERR_FILENO);

    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return negative_errno();

    /* This fails only where the limit is lower already. */
    if (!sanitizer)
        setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX});
    return 0;
}

static int drop_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

    return syscall(SYS_capset, &header, none) < 0 ? negative_errno() : 0;
}

/* The rest fail rather than kill: the C library probes, and copes with a refusal. Loading the
 * filter sets no_new_privs. */
static int filter_system_calls(void) {
    static const int allowed[] = {
        SCMP_SYS(brk),    SCMP_SYS(close),        SCMP_SYS(exit_group),  SCMP_SYS(madvise),
        SCMP_SYS(mmap),   SCMP_SYS(mmap2),        SCMP_SYS(mprotect),    SCMP_SYS(mremap),
        SCMP_SYS(munmap), SCMP_SYS(read),         SCMP_SYS(recvmsg),     SCMP_SYS(restart_syscall),
        SCMP_SYS(write),  SCMP_SYS(rt_sigreturn), SCMP_SYS(sigaltstack),
    };
    _cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

    if (!filter)
        return -ENOSYS;
    for (size_t i = 0; i < ELEMENTSOF(allowed); i++) {
        int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
        if (r < 0)
            return r;
    }
    return seccomp_load(filter);
}

int sandbox_enter(void) {
    int r = limit_resources();
    if (r >= 0)
        r = drop_capabilities();
    if (r < 0)
        return r;

    /* A parent that died before this has closed the socket, which ends us as well. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return negative_errno();
    return filter_system_calls();
}
