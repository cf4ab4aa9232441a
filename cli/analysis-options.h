#pragma once

/* The flags that `report`, `diff` and `export` share, and what those set up. */

#include <getopt.h>

#include "analysis/report.h"

/* A command's own long options start here. */
#define OPTION_OWN 0x400

typedef struct Analysis {
    Selection selection;
    const char *since, *until;
    char **debug_folders;

    /* Made by the first analysis_add_scan(). */
    SymbolSearch *search;
    Namer *namer;
    Scan scans[2];
    size_t n_scans;
} Analysis;

void analysis_done(Analysis *analysis);

/* getopt_long() for the command's own options, which takes the shared ones as it meets them. It
 * returns '?' once it has logged a misuse. */
int analysis_getopt(Analysis *analysis, int argc, char **argv, const char *letters,
                    const struct option *own);
void analysis_options_help(void);

/* Prepares the next of `scans` for these FILE arguments. */
int analysis_add_scan(Analysis *analysis, char *const *arguments, size_t n, Error *error);

/* Takes --by ('b'), --sort ('s') or --limit ('n'). Returns an exit status. */
int report_options_take(ReportOptions *options, const char *command, int option);

/* Start the limit as this, and settle it once the options are read: a script gets every row. */
#define LIMIT_UNSET SIZE_MAX
void report_options_default_limit(ReportOptions *options, bool json);
