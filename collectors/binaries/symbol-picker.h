#pragma once

/* Gathers, for one window, the symbols of the addresses that its samples hold. Adding is cheap and
 * may repeat an address; the work happens in symbol_picker_put(). */

#include "collectors/binaries/binary.h"
#include "collectors/binaries/kernel.h"

typedef struct SymbolPicker SymbolPicker;

SymbolPicker *symbol_picker_new(BinarySet *binaries, KernelCode *kernel);
void symbol_picker_free(SymbolPicker *picker);
DEFINE_CLEANUP(SymbolPicker *, symbol_picker_free)

/* For a return address, callers add the byte before it: a call can be a function's last act. */
void symbol_picker_add(SymbolPicker *picker, Binary *identified, uint64_t offset);
void symbol_picker_add_kernel(SymbolPicker *picker, uint64_t address, uint64_t time);

/* Code in no file. `image` changes when the pid is reused or the process calls exec. */
void symbol_picker_add_jit(SymbolPicker *picker, pid_t pid, uint64_t image, uint64_t address,
                           uint64_t time);

/* Best called first, for each mapping of such code: it lets the map of a process be found, and told
 * from an earlier one of that pid, even after the process has gone. */
void symbol_picker_expect_jit(SymbolPicker *picker, uint64_t image, const BinaryUse *use);

/* Appends NOTE_SYMBOLS for just the code that comes and goes: JITs', modules and BPF programs.
 * Without these, its samples could get the names of what was at their addresses before. */
void symbol_picker_put_changing(SymbolPicker *picker, Buffer *notes);

/* Whether that has a JIT's map to read. */
bool symbol_picker_has_jit(const SymbolPicker *picker);

/* Appends NOTE_SYMBOLS for all that was added and is not in this window yet. Runs about once a
 * second, and with `last` at the window's end. */
void symbol_picker_put(SymbolPicker *picker, bool last, Buffer *notes);
