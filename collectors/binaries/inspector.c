#include "collectors/binaries/inspector.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/alloc.h"
#include "common/log.h"

#define CALL_CPU_TIME_MAX (10 * NSEC_PER_SEC)
#define CALL_TICKS_MAX (120000 / WAIT_TICK_MSEC)
#define RESTART_DELAY (30 * NSEC_PER_SEC)

/* The limits of one call. A busy machine makes it slow, which is no fault of the file. */
typedef struct Patience {
    unsigned ticks, stalled_ticks;
    uint64_t first_cpu_time, cpu_time;
} Patience;

static const char *program = "/proc/self/exe";

void inspector_set_program(const char *path) {
    program = path;
}

uint64_t inspector_cpu_time(const Inspector *inspector) {
    return inspector->past_cpu_time + (inspector->pid ? clock_read(inspector->cpu_clock) : 0);
}

static int inspector_await(Inspector *inspector, short events, Patience *patience) {
    while (poll(&(struct pollfd){inspector->socket, events, 0}, 1, WAIT_TICK_MSEC) <= 0) {
        uint64_t cpu_time = inspector_cpu_time(inspector);

        if (patience->ticks++ == 0)
            patience->first_cpu_time = cpu_time;
        patience->stalled_ticks = cpu_time == patience->cpu_time ? patience->stalled_ticks + 1 : 0;
        patience->cpu_time = cpu_time;

        if (cpu_time > patience->first_cpu_time + CALL_CPU_TIME_MAX)
            return -ECHILD;
        if (patience->stalled_ticks > WAIT_STALL_TICKS || patience->ticks > CALL_TICKS_MAX)
            return -ETIMEDOUT;
        waiter_tick(&inspector->waiter);
    }
    return 0;
}

static int inspector_send(Inspector *inspector, const InspectorCall *call, Patience *patience) {
    _cleanup_(buffer_done) Buffer bytes = {};
    RequestHeader header = {call->inspection, call->slot, call->size};
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    struct iovec rest;
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};

    buffer_put(&bytes, &header, sizeof(header));
    buffer_put(&bytes, call->request, call->size);
    if (call->fd) {
        struct cmsghdr *rights = message.msg_control = control;

        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), call->fd, sizeof(int));
        message.msg_controllen = sizeof(control);
    }

    for (size_t sent = 0; sent < bytes.size;) {
        rest = (struct iovec){bytes.data + sent, bytes.size - sent};

        ssize_t n = sendmsg(inspector->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n >= 0) {
            sent += n;
            message.msg_controllen = 0;
            continue;
        }

        int r = errno == EAGAIN ? inspector_await(inspector, POLLOUT, patience) : -ECHILD;
        if (r < 0)
            return r;
    }
    return 0;
}

static int inspector_read(Inspector *inspector, void *into, size_t size, Patience *patience) {
    for (size_t done = 0; done < size;) {
        int r = inspector_await(inspector, POLLIN, patience);
        if (r < 0)
            return r;

        ssize_t n = recv(inspector->socket, (char *)into + done, size - done, MSG_DONTWAIT);
        if (n <= 0)
            return -ECHILD;
        done += n;
    }
    return 0;
}

static int inspector_receive(Inspector *inspector, Patience *patience, Buffer *reply,
                             int *ret_result) {
    ReplyHeader header = {};

    int r = inspector_read(inspector, &header, sizeof(header), patience);
    if (r < 0)
        return r;
    if (header.size > INSPECTION_SIZE_MAX || header.result < -4095)
        return -ECHILD;

    reply->size = 0;
    *ret_result = header.result;
    return inspector_read(inspector, buffer_extend(reply, header.size), header.size, patience);
}

/* It gets a session of its own and no signals: Ctrl-C, or a service manager's SIGTERM to all, must
 * leave it there to name the last samples. */
static int spawn(int socket, pid_t *ret) {
    char *const arguments[] = {(char *)"tacho", (char *)INSPECTOR_COMMAND, nullptr};
    _cleanup_(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    _cleanup_(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t blocked;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    /* By descriptor, since valgrind corrects /proc/self/exe for open() alone. */
    _cleanup_close_ int executable = open(program, O_PATH | O_CLOEXEC);
    if (executable < 0)
        return negative_errno();

    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", executable);
    return -posix_spawn(ret, path, &actions, &attributes, arguments, (char *const[]){nullptr});
}

static int inspector_start(Inspector *inspector, Buffer *reply) {
    int pair[2], result = 0;
    pid_t pid = 0;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return negative_errno();

    int r = spawn(pair[1], &pid);
    close(pair[1]);
    if (r < 0) {
        close(pair[0]);
        return r;
    }
    inspector->pid = pid;
    inspector->socket = pair[0];
    clock_getcpuclockid(pid, &inspector->cpu_clock);

    r = inspector_receive(inspector, &(Patience){}, reply, &result);
    return r < 0 ? r : result;
}

static int inspector_ensure(Inspector *inspector, Buffer *reply) {
    if (inspector->pid)
        return 0;
    if (inspector->failed_start && clock_now() - inspector->failed_start < RESTART_DELAY)
        return -EAGAIN;

    int r = inspector_start(inspector, reply);
    if (r >= 0) {
        inspector->failed_start = 0;
        return 0;
    }

    if (!inspector->failed_start)
        log_warning("cannot start the sandbox that reads binaries, so their functions get no "
                    "names: %s (it needs /proc, fork, exec and seccomp)",
                    strerror(-r));
    inspector->failed_start = clock_now();
    inspector_stop(inspector);
    return -EAGAIN;
}

int inspector_call(Inspector *inspector, const InspectorCall *call, Buffer *reply) {
    Patience patience = {};
    int result = 0;

    /* Many quick calls hold the rings up as long as one slow one. */
    waiter_tick(&inspector->waiter);

    int r = inspector_ensure(inspector, reply);
    if (r >= 0)
        r = inspector_send(inspector, call, &patience);
    if (r >= 0)
        r = inspector_receive(inspector, &patience, reply, &result);
    if (r < 0) {
        inspector_stop(inspector);
        return r;
    }

    /* A handler must not be able to pass for one of the failures above. */
    return result == -ECHILD || result == -ETIMEDOUT || result == -EAGAIN ? -EIO : result;
}

void inspector_stop(Inspector *inspector) {
    if (!inspector->pid)
        return;

    inspector->past_cpu_time = inspector_cpu_time(inspector);
    kill(inspector->pid, SIGKILL);
    close(inspector->socket);
    inspector_reap(inspector);
    *ARRAY_APPEND(inspector->dying, inspector->n_dying) = TAKE_VALUE(inspector->pid, 0);
}

/* Never blocks: one that hangs on a file system does not die of SIGKILL. */
void inspector_reap(Inspector *inspector) {
    for (size_t i = inspector->n_dying; i-- > 0;)
        if (waitpid(inspector->dying[i], nullptr, WNOHANG) != 0)
            inspector->dying[i] = inspector->dying[--inspector->n_dying];
}

void inspector_done(Inspector *inspector) {
    inspector_stop(inspector);
    for (int i = 0; i < 1000 && inspector->n_dying > 0; i++) {
        usleep(250);
        inspector_reap(inspector);
    }
    free(inspector->dying);
}

int file_facts_decode(const Buffer *reply, FileFacts *ret_facts, SymbolTable *ret_table) {
    Cursor cursor = {.at = reply->data, .left = reply->size};
    FileFacts facts;

    cursor_copy(&cursor, &facts, sizeof(facts));
    size_t n = cursor.left / sizeof(Segment);
    if (cursor.overrun || n > ELF_SEGMENTS_MAX || facts.build_id.size > BUILD_ID_MAX ||
        facts.debug_link[NAME_MAX] != '\0' || strchr(facts.debug_link, '/'))
        return -EBADMSG;
    memset(facts.build_id.bytes + facts.build_id.size, 0, BUILD_ID_MAX - facts.build_id.size);

    *ret_facts = facts;
    *ret_table = (SymbolTable){
        .scope = SYMBOLS_BINARY,
        .e_machine = facts.e_machine,
        .elf64 = facts.elf64,
        .segments = xmemdup(cursor.at, n * sizeof(Segment)),
        .n_segments = n,
    };
    return 0;
}
