#include "cli/workload.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/log.h"

[[noreturn]] static void workload_main(int channel, char *const *argv, bool spare_stdout) {
    char go;

    if (io_read_all(channel, &go, 1) == 1) {
        if (spare_stdout)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[0], argv);

        int code = negative_errno();
        io_write_all(channel, &code, sizeof(code));
    }
    _exit(EXIT_FAILURE);
}

int workload_prepare(Workload *workload, char *const *argv, bool spare_stdout, Error *error) {
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set_errno(error, "cannot start '%s': %m", argv[0]);

    _cleanup_close_ int ours = ends[0];
    _cleanup_close_ int theirs = ends[1];

    /* If it was ignored, the kernel would reap the command unseen. */
    signal(SIGCHLD, SIG_DFL);

    pid_t pid = fork();
    if (pid < 0)
        return error_set_errno(error, "cannot start '%s': %m", argv[0]);
    if (pid == 0) {
        closep(&ours);
        workload_main(theirs, argv, spare_stdout);
    }

    *workload = (Workload){.argv = argv, .pid = pid, .channel = TAKE_FD(ours)};
    return 0;
}

int workload_release(Workload *workload, Error *error) {
    _cleanup_close_ int channel = TAKE_FD(workload->channel);
    int code;

    /* A successful exec closes the other end. */
    if (send(channel, "", 1, MSG_NOSIGNAL) < 0)
        code = negative_errno();
    else if (io_read_all(channel, &code, sizeof(code)) != sizeof(code))
        return 0;

    waitpid(TAKE_VALUE(workload->pid, 0), nullptr, 0);
    return error_set(error, code, "cannot run '%s': %m; check its name and PATH",
                     workload->argv[0]);
}

bool workload_reap(Workload *workload) {
    int status;

    if (workload->pid == 0 || waitpid(workload->pid, &status, WNOHANG) <= 0)
        return false;

    workload->pid = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGINT)
        log_warning("'%s' was ended by a signal: %s", workload->argv[0],
                    strsignal(WTERMSIG(status)));
    else if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        log_warning("'%s' exited with status %d", workload->argv[0], WEXITSTATUS(status));
    return true;
}

void workload_done(Workload *workload) {
    if (workload->pid > 0) {
        kill(workload->pid, SIGTERM);
        closep(&workload->channel);
    }
}
