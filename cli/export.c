#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "analysis/export/export.h"
#include "cli/analysis-options.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/alloc.h"
#include "common/io.h"
#include "common/log.h"
#include "common/output-file.h"
#include "common/perfdata/finisher.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/value.h"

enum {
    OPTION_PIPE = OPTION_OWN,
    OPTION_OLD_BITS,
    OPTION_JSON,
};

typedef enum Format {
    FORMAT_PERF,
    FORMAT_SYMBOLS,
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_HTML,
} Format;

static const char *const format_names[] = {"perf", "symbols", "folded", "pprof", "html", nullptr};

static const struct {
    int (*write)(Scan *scan, const KeyList *keys, FILE *out, Error *error);
    const char *keys;
} profiles[] = {
    [FORMAT_FOLDED] = {export_folded, "process"},
    [FORMAT_PPROF] = {export_pprof, "host,unit,container,process,thread"},
    [FORMAT_HTML] = {export_html, "process"},
};

typedef struct Export {
    Analysis analysis;
    int format;
    const char *output;
    KeyList keys;
    FinishOptions finish;
    bool json;
} Export;

static void export_done(Export *export) {
    analysis_done(&export->analysis);
}

static int print_help(void) {
    puts(
        "Usage: tacho export --format FORMAT -o OUT [OPTION...] FILE...\n\n"
        "Converts recordings for other tools and for people. A FILE may be a folder, or -.\n\n"
        "  -f, --format FORMAT         perf     one perf.data file, of one boot of one host\n"
        "                              symbols  a folder for 'perf --buildid-dir'\n"
        "                              folded   a line for each stack, for flame-graph tools\n"
        "                              pprof    for 'go tool pprof'\n"
        "                              html     one offline page with a flame graph\n"
        "  -o, --output OUT            the file or folder to write, or - for standard output\n"
        "  -b, --by KEY,...            the frames at the root of each stack (process), or pprof's\n"
        "                              labels; see 'tacho report --help'\n"
        "  -z, --compress              perf: compress, which hotspot and quipper cannot read\n"
        "      --pipe                  perf: pipe mode, for 'perf report -i -'\n"
        "      --old-bits              perf: no feature above 31, for an old 'perf inject'\n"
        "      --json                  symbols: print JSON");
    analysis_options_help();
    puts("\nOf the filters, the perf format takes --since and --until, and symbols takes none.\n\n"
         "Example:\n"
         "  tacho export --format html -o night.html --since 03:10 --until 03:15 /var/lib/tacho");
    return EXIT_SUCCESS;
}

/* What is wrong with the options together, or nullptr. */
static const char *export_conflict(const Export *export) {
    const Selection *selection = &export->analysis.selection;
    bool binary = export->format == FORMAT_PERF || export->format == FORMAT_PPROF;

    if (export->format < 0)
        return "give --format perf, symbols, folded, pprof or html";
    if (!export->output)
        return "give -o and where to write";
    if (export->format != FORMAT_PERF &&
        (export->finish.compress || export->finish.pipe || export->finish.old_bits))
        return "-z, --pipe and --old-bits go with --format perf";
    if (export->format != FORMAT_SYMBOLS && export->json)
        return "--json goes with --format symbols";
    if (!profiles[export->format].write &&
        (selection->n_filters || selection->event || export->keys.count))
        return "filters and --by go with --format folded, pprof or html";
    if (export->format == FORMAT_SYMBOLS &&
        (selection_has_span(selection) || streq(export->output, "-")))
        return "--format symbols writes a folder, with the symbols of whole files";
    if (binary && streq(export->output, "-") && isatty(STDOUT_FILENO))
        return "this format is not for a terminal; redirect it, or give -o FILE";
    for (size_t i = 0; i < export->keys.count; i++)
        if (key_is_per_frame(&export->keys.keys[i]))
            return "--by takes neither function nor binary here";
    return nullptr;
}

/* A word that a POSIX shell reads back as it is. */
static void put_quoted(Buffer *command, const char *word) {
    bool plain = !word[strspn(
        word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_")];

    buffer_printf(command, plain ? " " : " '");
    for (; *word; word++)
        buffer_printf(command, *word == '\'' ? "'\\'%c" : "%c", *word);
    buffer_printf(command, "%s", plain ? "" : "'");
}

static int export_symbol_folder(Export *export, Error *error) {
    char *const *paths = export->analysis.scans[0].paths;
    _cleanup_(buffer_done) Buffer command = {};
    ExportedSymbols counts;

    int r = export_symbols(paths, export->analysis.search, export->output, &counts, error);
    if (r < 0)
        return r;

    buffer_printf(&command, "perf --buildid-dir");
    put_quoted(&command, export->output);
    buffer_printf(&command, " report");

    /* Left to itself, perf 7.3 names any kernel's code after the kernel that it runs on. */
    if (counts.n_kernels == 1) {
        _cleanup_free_ char *kallsyms = xasprintf("%s/%s", export->output, counts.kallsyms);

        buffer_printf(&command, " --kallsyms");
        put_quoted(&command, kallsyms);
    }
    buffer_printf(&command, " -i");
    put_quoted(&command, streq(*paths, "-") ? "FILE" : *paths);

    _cleanup_json_ json_t *result =
        json_pack("{so sI sI sI}", "command", text_to_json((char *)command.data), "binaries",
                  (json_int_t)counts.n_binaries, "kernels", (json_int_t)counts.n_kernels,
                  "jit_maps", (json_int_t)counts.n_jit_maps);
    _cleanup_free_ char *line = text_escape((char *)command.data);
    if (counts.n_kernels > 1)
        log_info("give perf each file's kernel with --kallsyms, from %s/[kernel.kallsyms]",
                 export->output);
    if (counts.n_jit_maps > 0)
        log_info("perf looks for JIT names in /tmp only: copy %s/perf-*.map there", export->output);
    if (export->json)
        print_json(result);
    else
        puts(line);
    return 0;
}

static void warn(void *userdata, const char *message) {
    log_warning("%s", message);
}

static int export_perf(Export *export, int fd, Error *error) {
    FinishResult result;

    export->finish.since_wall = export->analysis.selection.since_wall;
    export->finish.until_wall = export->analysis.selection.until_wall;
    export->finish.warn = warn;
    return finish_files(export->analysis.scans[0].paths, &export->finish, fd, &result, error);
}

static int export_profile(Export *export, int fd, Error *error) {
    Scan *scan = export->analysis.scans;
    _cleanup_(fclosep) FILE *out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");

    if (!out)
        return io_write_error(error, negative_errno(), "cannot write '%s'", export->output);
    if (export->keys.count == 0)
        key_list_parse(&export->keys, profiles[export->format].keys, nullptr);
    key_list_default_intervals(&export->keys, scan->paths[1]);

    int r = profiles[export->format].write(scan, &export->keys, out, error);
    if (r >= 0 && (fflush(out) != 0 || ferror(out)))
        return io_write_error(error, negative_errno(), "cannot write '%s'", export->output);
    return r;
}

/* A slip of the hand must not cost a recording. */
static int export_spare_inputs(const Export *export, Error *error) {
    struct stat output, input;

    if (stat(export->output, &output) < 0)
        return 0;
    STRV_FOREACH(path, export->analysis.scans[0].paths)
        if (stat(*path, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return error_set(error, -EEXIST, "'%s' is one of the inputs; give -o another name",
                             export->output);
    return 0;
}

static int export_file(Export *export, Error *error) {
    _cleanup_(output_file_done) OutputFile file = OUTPUT_FILE_INIT;

    int r = export_spare_inputs(export, error);
    if (r >= 0)
        r = output_file_open(&file, export->output, error);
    if (r >= 0)
        r = (export->format == FORMAT_PERF ? export_perf : export_profile)(export, file.fd, error);
    return r < 0 ? r : output_file_commit(&file, error);
}

int command_export(int argc, char **argv) {
    static const struct option own[] = {
        {"format", required_argument, nullptr, 'f'},
        {"output", required_argument, nullptr, 'o'},
        {"by", required_argument, nullptr, 'b'},
        {"compress", no_argument, nullptr, 'z'},
        {"pipe", no_argument, nullptr, OPTION_PIPE},
        {"old-bits", no_argument, nullptr, OPTION_OLD_BITS},
        {"json", no_argument, nullptr, OPTION_JSON},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    _cleanup_(export_done) Export export = {.format = -1};
    Error error;

    for (int option;
         (option = analysis_getopt(&export.analysis, argc, argv, "f:o:b:zh", own)) >= 0;) {
        if (option == 'h')
            return print_help();
        if (option == '?')
            return EXIT_USAGE;
        if (option == 'f' && (export.format = value_parse_choice(optarg, format_names, &error)) < 0)
            return command_misused(argv[0], "--format: %s", error.message);
        if (option == 'b' && key_list_parse(&export.keys, optarg, &error) < 0)
            return command_misused(argv[0], "--by: %s", error.message);
        if (option == 'o')
            export.output = optarg;
        export.finish.compress |= option == 'z';
        export.finish.pipe |= option == OPTION_PIPE;
        export.finish.old_bits |= option == OPTION_OLD_BITS;
        export.json |= option == OPTION_JSON;
    }

    const char *conflict = export_conflict(&export);
    if (conflict || optind == argc)
        return command_misused(argv[0], "%s", conflict ?: "name a file or a folder of recordings");

    if (analysis_add_scan(&export.analysis, argv + optind, argc - optind, &error) < 0 ||
        (export.format == FORMAT_SYMBOLS ? export_symbol_folder : export_file)(&export, &error) < 0)
        return command_fail(&error);
    return EXIT_SUCCESS;
}
