#pragma once

/* Questions about a binary that take ELF parsing. They are answered by the inspector, a child with
 * no privileges, and whatever it replies must be checked like any other outside input. */

#include <libelf.h>

#include "collectors/binaries/binary.h"
#include "common/buffer.h"
#include "common/cursor.h"

#define INSPECTION_SIZE_MAX (16 * MIB)

/* inspector-main.c has the table of handlers. */
typedef enum Inspection {
    INSPECT_OPEN,
    INSPECT_DEBUG_FILE,
    INSPECT_CLOSE,
    INSPECT_DIGEST,
    INSPECT_SYMBOLS,
    INSPECT_UNWIND,
    N_INSPECTIONS,
} Inspection;

/* Something that another module keeps with a file. */
typedef struct Attachment {
    void *data;
    void (*free)(void *data);
} Attachment;

static inline void attachment_done(Attachment *attachment) {
    if (attachment->data)
        attachment->free(TAKE_PTR(attachment->data));
}

/* A binary as the inspector has it. It stays open while it is asked about. */
typedef struct InspectedFile {
    Elf *elf;
    Elf *debug; /* its installed debug file, or nullptr */
    Attachment unwind;
} InspectedFile;

/* Runs in the inspector, where only memory can be asked of the kernel. */
typedef int InspectionHandler(InspectedFile *file, Cursor *request, Buffer *reply);

/* Asks about an identified binary or the vDSO, and replaces the contents of `reply`. Returns the
 * handler's result, or -ENOEXEC if the binary will never be readable, or -EAGAIN if it is not now.
 */
int binary_inspect(Binary *binary, Inspection inspection, const void *request, size_t size,
                   Buffer *reply);

/* Identified binaries with equal contents, such as one library in many containers, share these two.
 * The serial is never reused, and the attachment is freed with the last of them. */
uint64_t binary_contents_serial(const Binary *binary);
Attachment *binary_unwind_attachment(Binary *binary);
