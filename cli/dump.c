#include <inttypes.h>
#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/terminal.h"
#include "cli/view.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/log.h"
#include "common/perfdata/scratch.h"
#include "common/size.h"
#include "common/timespan.h"

#define GAPS_SHOWN 10

static const char help[] =
    "Usage: tacho dump [--recording NAME] --since WHEN [--until WHEN] -o FILE\n\n"
    "Writes a span of what the daemon has recorded, up to this instant, as one file. The store\n"
    "stays as it is. Each earlier boot in the span gets a file of its own, beside FILE.\n\n"
    "      --since WHEN            A span ago (5min), a local time (03:12, 2027-01-31 03:12)\n"
    "                              or an RFC 3339 time\n"
    "      --until WHEN            The same (now)\n"
    "      --recording NAME        Which one (the first that runs all the time)\n"
    "  -o, --output FILE           The file to write; - for standard output\n"
    "  -z, --compress              Compress with zstd, which only perf and tacho "
    "read\n" CLIENT_OPTIONS_HELP "\nExample:\n"
    "  tacho dump --since 03:10 --until 03:15 -o night.perf.data";

/* Returns an exit status, or -1 to go on. */
static int dump_parse(Client *client, json_t *parameters, const char **path, int argc,
                      char **argv) {
    static const struct option options[] = {
        {"output", required_argument, nullptr, 'o'},
        {"compress", no_argument, nullptr, 'z'},
        SPAN_OPTIONS,
        CLIENT_OPTIONS,
        {},
    };
    int status = -1;

    for (int c; status < 0 && (c = getopt_long(argc, argv, ":o:zh", options, nullptr)) >= 0;)
        if (c == 'z')
            json_object_set_new(parameters, "compress", json_true());
        else if (c == 'o')
            *path = optarg;
        else
            status = client_take_span_option(client, parameters, c, argv, help);

    if (status >= 0 || (status = client_refuse_arguments(argc, argv)) >= 0 ||
        (status = client_resolve_span(parameters, argv[0])) >= 0)
        return status;
    if (!json_object_get(parameters, "since"))
        return command_misused(argv[0], "say where to start with --since WHEN");
    return destination_check(&(Destination){.path = *path, .json = client->json}, argv[0]);
}

/* The daemon writes only into regular files, so anything else gets a copy. Returns which it was. */
static int dump_fetch(Client *client, json_t *parameters, const char *path, json_t **ret,
                      Error *error) {
    _cleanup_(output_file_done) OutputFile output = OUTPUT_FILE_INIT;
    _cleanup_json_ json_t *reply = nullptr;
    _cleanup_close_ int scratch = -1;

    int r = output_file_open(&output, path, error);
    if (r >= 0 && !output.temporary)
        r = scratch = scratch_open(error);
    if (r < 0)
        return r;

    client_catch_signals(output.temporary);
    progress_show("writing %s", path);
    r = client_send(client, "Dump", parameters, scratch >= 0 ? scratch : output.fd, error);
    if (r >= 0)
        r = client_receive(client, &reply, error);
    progress_clear();
    if (r < 0)
        return r;

    if (scratch >= 0) {
        r = lseek(scratch, 0, SEEK_SET) < 0 ? negative_errno() : scratch_copy(scratch, output.fd);
        if (r < 0)
            return io_write_error(error, r, "cannot write '%s'", path);
    }
    r = output_file_commit(&output, error);
    if (r < 0)
        return r;

    json_object_set_new(reply, "file", text_to_json(path));
    *ret = TAKE_PTR(reply);
    return scratch < 0;
}

static void report_gap(const json_t *gap) {
    const char *ended_by = reply_text(gap, "ended_by");
    char length[TIME_TEXT_MAX], start[TIME_TEXT_MAX];

    timespan_format((uint64_t)(reply_number(gap, "seconds") * NSEC_PER_SEC), length);
    log_warning("gap: nothing was recorded for %s from %s%s%s", length,
                timestamp_format_local(reply_time(gap, "start"), start),
                *ended_by ? ", until " : "", ended_by);
}

static void report_file(const json_t *file) {
    char size[SIZE_TEXT_MAX], start[TIME_TEXT_MAX], end[TIME_TEXT_MAX];
    const char *path = reply_text(file, "file");
    const json_t *item;
    size_t i;

    json_array_foreach(json_object_get(file, "warnings"), i, item)
        log_warning("%s", json_string_value(item) ?: "");
    json_array_foreach(json_object_get(file, "gaps"), i, item)
        if (i < GAPS_SHOWN)
            report_gap(item);
    if (reply_count(file, "gap_count") > GAPS_SHOWN)
        log_warning("and %" PRIu64 " more gaps", reply_count(file, "gap_count") - GAPS_SHOWN);
    if (reply_count(file, "lost") > 0)
        log_warning("%" PRIu64 " samples of this span were lost", reply_count(file, "lost"));

    uint64_t n = reply_count(file, "samples");
    log_info("wrote %" PRIu64 " sample%s, from %s to %s, to %s (%s)", n, plural((long long)n),
             timestamp_format_local(reply_time(file, "start"), start),
             timestamp_format_local(reply_time(file, "end"), end),
             streq(path, "-") ? "standard output" : path,
             size_format(reply_count(file, "size"), size));
}

/* a.perf.data becomes a.boot-1f3c9a02.perf.data. */
static char *path_for_boot(const char *path, const char *boot_id) {
    const char *suffix = endswith(path, ".perf.data") ? ".perf.data" : "";

    return xasprintf("%.*s.boot-%.*s%s", (int)(strlen(path) - strlen(suffix)), path,
                     (int)strspn(boot_id, "0123456789abcdef"), boot_id, suffix);
}

static int dump_earlier_boots(Client *client, json_t *parameters, const char *path, json_t *last,
                              Error *error) {
    json_t *earlier = json_array(), *boot_id;
    size_t i;

    json_object_set_new(last, "earlier_boots", earlier);
    json_array_foreach(json_object_get(last, "boot_ids"), i, boot_id) {
        _cleanup_free_ char *beside = path_for_boot(path, json_string_value(boot_id) ?: "");
        json_t *file;

        if (json_equal(boot_id, json_object_get(last, "boot_id")))
            continue;

        json_object_set(parameters, "boot_id", boot_id);
        int r = dump_fetch(client, parameters, beside, &file, error);
        if (r < 0)
            return r;

        json_array_append_new(earlier, file);
        if (!client->json)
            report_file(file);
    }
    return 0;
}

int command_dump(int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *parameters = json_object(), *last = nullptr;
    const char *path = nullptr;
    Error error;

    int status = dump_parse(&client, parameters, &path, argc, argv);
    if (status >= 0)
        return status;
    assert(path);

    client.patient = true;
    int is_file = dump_fetch(&client, parameters, path, &last, &error);
    if (is_file < 0)
        return command_fail(&error);
    if (!client.json)
        report_file(last);

    size_t n_boots = json_array_size(json_object_get(last, "boot_ids"));
    if (n_boots > 1 && !is_file) {
        log_error("the span holds %zu boots, and only the last was written; give -o a file's name "
                  "to get one for each",
                  n_boots);
        return EXIT_FAILURE;
    }
    if (n_boots > 1)
        log_info("the span holds %zu boots, so each earlier one gets a file of its own", n_boots);
    if (dump_earlier_boots(&client, parameters, path, last, &error) < 0)
        return command_fail(&error);

    if (client.json)
        print_json(last);
    return EXIT_SUCCESS;
}
