#pragma once

/* The inspector's own side of a file, and its answers to this folder's questions. */

#include "collectors/binaries/inspector-protocol.h"
#include "common/elf/elf-functions.h"

typedef struct FileImage {
    uint8_t *data;
    size_t size;
    size_t headers_start, headers_end; /* the pages that libelf may write to */
} FileImage;

/* All zeros is an empty one. */
typedef struct Slot {
    InspectedFile file; /* first, so that a handler can get here */
    FileImage image, debug_image;
    SymbolTable description;
    ElfFunctions functions;
} Slot;

int slot_open(Slot *slot, int fd, const FileOffer *offer, Buffer *reply);
int slot_open_debug_file(Slot *slot, int fd, const FileOffer *offer);
void slot_close(Slot *slot);

/* Keeps the files' pages from counting as our memory between requests. */
void slot_drop_pages(Slot *slot);

InspectionHandler inspect_digest, inspect_symbols;
