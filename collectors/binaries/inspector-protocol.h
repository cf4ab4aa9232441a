#pragma once

/* What passes over the inspector's socket. Both ends are the same executable, so these are plain
 * structs. The inspector greets with an empty reply, then answers one request at a time. */

#include <limits.h>

#include "collectors/binaries/inspection.h"
#include "common/elf/elf-file.h"

/* How many files it has open. The parent chooses which goes where. */
#define INSPECTOR_SLOTS 32

/* INSPECT_SYMBOLS takes up to this many ascending file offsets, and replies with the start, size
 * (64 bits each) and name of the functions that hold any of them. */
#define INSPECTOR_OFFSETS_MAX 2000

typedef struct RequestHeader {
    uint32_t inspection, slot, size;
} RequestHeader;

typedef struct ReplyHeader {
    int32_t result;
    uint32_t size;
} ReplyHeader;

/* INSPECT_OPEN and INSPECT_DEBUG_FILE, which come with a descriptor. */
typedef struct FileOffer {
    uint64_t size;
    uint64_t trust_build_id; /* else a debug file must match by its checksum */
} FileOffer;

/* The reply to INSPECT_DIGEST. */
typedef struct FileDigest {
    uint64_t code;  /* of what gets loaded, which stripping leaves alone */
    uint64_t names; /* of the symbol table; 0 if there is none */
} FileDigest;

/* The reply to INSPECT_OPEN, followed by the executable segments. */
typedef struct FileFacts {
    FileDigest sketch; /* a digest of a few samples, the same price at any size */
    uint16_t e_machine;
    uint8_t elf64;
    BuildId build_id;
    char debug_link[NAME_MAX + 1];
} FileFacts;

/* Checks a reply to INSPECT_OPEN. The table gets no build id. */
int file_facts_decode(const Buffer *reply, FileFacts *ret_facts, SymbolTable *ret_table);
