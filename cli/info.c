#include "analysis/overview.h"
#include "cli/command.h"
#include "cli/file-arguments.h"
#include "cli/info-view.h"
#include "cli/terminal.h"
#include "common/log.h"
#include "common/strv.h"
#include "common/text.h"

static const char help[] =
    "Usage: tacho info [--json] FILE...\n\n"
    "Shows what recordings hold and how far to trust them: host, time, events, samples lost,\n"
    "stacks cut short, frames named, and what recording cost. Several files are added up.\n"
    "A FILE may be anyone's perf.data, a folder of windows, or - for standard input.\n\n"
    "  --json                      Print JSON\n\n"
    "Example:\n"
    "  tacho info --json now.perf.data | jq '{samples, lost, start, end}'\n";

static int info_read(Overview *overview, const char *path, Error *error) {
    _cleanup_(reader_freep) Reader *reader = nullptr;

    int r = reader_open(path, &reader, error);
    if (r >= 0)
        r = overview_read_file(overview, path, reader, error);
    if (r >= 0 && reader_damage(reader))
        log_warning("'%s' is damaged: %s; what could be read is counted", path,
                    reader_damage(reader));
    return r;
}

int command_info(int argc, char **argv) {
    _cleanup_(file_arguments_done) FileArguments arguments = {};

    int status = file_arguments_parse(&arguments, argc, argv, help, false);
    if (status >= 0)
        return status;

    _cleanup_(overview_freep) Overview *overview = overview_new();
    bool any = false;
    Error error;

    status = EXIT_SUCCESS;
    STRV_FOREACH(path, arguments.paths) {
        if (info_read(overview, *path, &error) < 0)
            status = command_fail(&error);
        else
            any = true;
    }
    if (any) {
        _cleanup_json_ json_t *result = overview_to_json(overview);

        (arguments.json ? print_json : info_view)(result);
    }
    return status;
}
