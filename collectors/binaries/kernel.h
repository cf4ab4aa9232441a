#pragma once

/* The code of the running kernel: its image, modules and BPF programs. */

#include "collectors/binaries/signal-code.h"
#include "common/perfdata/record.h"
#include "common/perfdata/symbols.h"

typedef struct KernelCode KernelCode;

typedef enum KernelRegionKind {
    KERNEL_IMAGE,
    KERNEL_MODULE,
    KERNEL_KSYMBOL, /* a BPF program or a trampoline */
} KernelRegionKind;

typedef struct KernelRegion {
    KernelRegionKind kind;
    uint64_t serial; /* never reused */
    uint64_t start, end;
    const char *name; /* as its MMAP2 or KSYMBOL record must spell it */
    BuildId build_id;
    uint64_t since; /* it was not there before */
} KernelRegion;

/* Reads nothing until the first call below. */
KernelCode *kernel_code_new(void);
void kernel_code_free(KernelCode *kernel);
DEFINE_CLEANUP(KernelCode *, kernel_code_free)

/* Starts reading the kernel's symbols on a thread, unless that has been done. The calls below wait
 * for it, and meanwhile run `wait` every few milliseconds, which must not call back in. */
void kernel_code_prepare(KernelCode *kernel, void (*wait)(void *userdata), void *userdata);

/* Always has the build id. The addresses are 0 if the kernel hides them. */
const KernelRegion *kernel_code_image(KernelCode *kernel);

/* Valid until the next call that is not const; nullptr if unknown. */
const KernelRegion *kernel_code_find(KernelCode *kernel, uint64_t address, uint64_t time);

/* The modules that are there at this time, one a call, and then nullptr. `*at` starts as 0. */
const KernelRegion *kernel_code_next_module(const KernelCode *kernel, uint64_t time, size_t *at);

/* The names are valid until the next call that is not const. */
bool kernel_code_symbol(KernelCode *kernel, uint64_t address, uint64_t time, Symbol *ret);

const SignalCode *kernel_code_signals(KernelCode *kernel);

/* Takes a KSYMBOL record from the kernel. */
void kernel_code_apply(KernelCode *kernel, const Record *record);

/* Looks for modules that came or went. Call it before a batch of samples; it limits its own rate.
 */
void kernel_code_refresh(KernelCode *kernel);

/* Trades some time for most of the symbols' memory. */
void kernel_code_compress(KernelCode *kernel);

/* Changes whenever an address may have changed its meaning. */
uint64_t kernel_code_version(const KernelCode *kernel);
