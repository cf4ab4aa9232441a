#include <getopt.h>
#include <malloc.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/terminal.h"
#include "common/strv.h"
#include "common/text.h"
#include "daemon/manager.h"

static const char help[] =
    "Usage: tacho daemon [--config FILE] [--check]\n\n"
    "Runs the service in the foreground. SIGHUP reloads the settings; SIGTERM and Ctrl-C store\n"
    "the open windows and end it.\n\n"
    "      --config FILE           The settings (" SETTINGS_PATH_DEFAULT "),\n"
    "                              followed by FILE.d/*.conf\n"
    "      --check                 Only check the settings\n"
    "      --json                  With --check, print JSON\n\n"
    "Example:\n"
    "  tacho daemon --config ./tacho.conf --check";

static int daemon_check(const char *path, bool json) {
    _cleanup_(settings_done) Settings settings = {};
    _cleanup_json_ json_t *names = json_array();
    Error error;

    if (manager_check_settings(path, nullptr, &settings, &error) < 0)
        return command_fail(&error);

    for (size_t i = 0; i < settings.n_recordings; i++)
        if (settings.recordings[i].enabled)
            json_array_append_new(names, json_string(settings.recordings[i].name));

    _cleanup_json_ json_t *summary =
        json_pack("{s:o, s:o, s:O}", "socket", text_to_json(settings.socket), "state_directory",
                  text_to_json(settings.state_directory), "recordings", names);
    if (json)
        print_json(summary);
    else {
        puts("The settings are valid.");
        print_names("Recordings:", names);
    }
    return EXIT_SUCCESS;
}

int command_daemon(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, nullptr, 'f'},
        {"check", no_argument, nullptr, 'k'},
        {"json", no_argument, nullptr, 'j'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    const char *path = SETTINGS_PATH_DEFAULT;
    bool check = false, json = false;
    Error error;

    for (int c; (c = getopt_long(argc, argv, ":h", options, nullptr)) >= 0;)
        switch (c) {
        case 'f':
            path = optarg;
            break;
        case 'k':
            check = true;
            break;
        case 'j':
            json = true;
            break;
        case 'h':
            puts(help);
            return EXIT_SUCCESS;
        default:
            return command_bad_option(c, argv);
        }

    if (optind < argc)
        return command_misused(argv[0], "unexpected '%s'; name the settings with --config",
                               argv[optind]);
    if (check)
        return daemon_check(path, json);

    /* The threads allocate little, and an arena each would be mostly waste. */
    mallopt(M_ARENA_MAX, 1);

    /* Left to adapt, this rises with each backlog, whose queues then stay in the heap for good. */
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);

    /* What closing a window frees, the next one needs again. */
    mallopt(M_TRIM_THRESHOLD, 512 * KIB);

    _cleanup_(strv_freep) char **command_line = nullptr;
    strv_append(&command_line, "tacho");
    STRV_FOREACH(word, argv)
        strv_append(&command_line, *word);
    return manager_run(path, command_line, &error) < 0 ? command_fail(&error) : EXIT_SUCCESS;
}
