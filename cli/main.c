#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "collectors/binaries/inspector.h"
#include "common/log.h"

typedef struct Command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* nullptr: internal */
} Command;

static const Command commands[] = {
    {"record", command_record, "Make one recording, with no daemon"},
    {"daemon", command_daemon, "Run the service, in the foreground"},
    {"capture", command_capture, "Have the daemon record now"},
    {"dump", command_dump, "Write a span of the past as one file"},
    {"trigger", command_trigger, "Save an incident: the last minutes and what follows"},
    {"status", command_status, "Show the daemon's health and its own cost"},
    {"list", command_list, "List the stored windows and incidents"},
    {"reload", command_reload, "Have the daemon read its settings again"},
    {"pause", command_pause, "Stop rolling recordings for now"},
    {"resume", command_resume, "Start them again"},
    {INSPECTOR_COMMAND, inspector_main, nullptr},
    {"topdown", command_topdown, "Show where the pipeline's slots go, live or recorded"},
    {"host", command_host, "Show topology, CPU ids, PMUs and how topdown works here"},
    {"doctor", command_doctor, "Show what this host allows, and how to fix the rest"},
    {"report", command_report, "Show where the time went"},
    {"diff", command_diff, "Show what changed between two recordings"},
    {"export", command_export, "Make a flame graph, or convert for other tools"},
    {"info", command_info, "Show what a recording holds and how far to trust it"},
    {"verify", command_verify, "Check that recordings are whole"},
    {},
};

static void print_help(FILE *out) {
    fputs("Usage: tacho COMMAND [OPTION...]\n\n"
          "Records what a Linux host runs, all the time, into perf.data files.\n\n",
          out);
    for (const Command *command = commands; command->name; command++)
        if (command->summary)
            fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fputs("\n'tacho COMMAND --help' gives a command's options. For example:\n"
          "  tacho record -d 5s -o now.perf.data && tacho report now.perf.data\n",
          out);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help")) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (streq(argv[1], "--version")) {
        puts("tacho " TACHO_VERSION);
        return EXIT_SUCCESS;
    }

    for (const Command *command = commands; command->name; command++)
        if (streq(argv[1], command->name))
            return command->run(argc - 1, argv + 1);

    log_error("unknown command '%s' (see 'tacho --help')", argv[1]);
    return EXIT_USAGE;
}

/* A limit on file size is to be a failed write like any other. A command that we start is to
 * ignore it only if our caller does. */
static void on_file_too_large(int number) {
}

int main(int argc, char **argv) {
    log_setup();
    if (signal(SIGXFSZ, on_file_too_large) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);

    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write to standard output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
