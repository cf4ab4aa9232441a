#pragma once

/* The file that `record`, `capture` and `dump` hand over, and the journal that the first two make
 * it from. */

#include <jansson.h>

#include "common/output-file.h"
#include "common/perfdata/finisher.h"
#include "config/sampling.h"

typedef struct Destination {
    const char *path; /* -o */
    bool json;

    OutputFile output;
    char *journal_path; /* nullptr if the journal has no name */
    int journal_fd;
    FinishResult result;
} Destination;

#define DESTINATION_INIT ((Destination){.output = OUTPUT_FILE_INIT, .journal_fd = -1})

/* Judges -o and --json. Returns an exit status, or -1 to go on. */
int destination_check(const Destination *destination, const char *command);

/* Opens the output, and an empty journal. */
int destination_open(Destination *destination, Error *error);
int destination_finish(Destination *destination, bool compress, Error *error);

/* After a failure: leaves the journal behind if it can, and says so in the error. */
void destination_keep_journal(Destination *destination, Error *error);

/* Tells what was written, as JSON if that was asked for. */
void destination_report(const Destination *destination, const Sampling *sampling);
void destination_done(Destination *destination);

/* -d. Returns false once it has logged a misuse. */
bool duration_parse(const char *command, const char *text, uint64_t *ret);
