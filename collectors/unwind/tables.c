#include "collectors/unwind/tables.h"

#include <gelf.h>

#include "collectors/unwind/cfi.h"
#include "collectors/unwind/go-frames.h"
#include "collectors/unwind/leaf-code.h"
#include "collectors/unwind/torn-code.h"
#include "common/alloc.h"
#include "common/elf/elf-file.h"

/* How far the entry point reaches if no table describes it, as in the dynamic linker. */
#define ENTRY_CODE_SIZE 96
#define PLT_ENTRY_SIZE 16

/* Code that tables leave out is known by its instructions: the call of rt_sigreturn, and the end of
 * glibc's clone(), from the system call until parent and child part. */
#if UNWIND_ARM64
#define MACHINE EM_AARCH64
#define INSTRUCTION_ALIGNMENT 4
#define SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#else
#define MACHINE EM_X86_64
#define INSTRUCTION_ALIGNMENT 1
#define SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
#endif
#define SYSCALL_CODE "\x0f\x05"
#define CLONE_TAIL_SIZE 10

#define CODE_SIZE(code) (sizeof(code) - 1)

struct UnwindTables {
    Elf *elf;
    const uint8_t *file;
    size_t file_size;
    uint64_t entry;

    Dwarf_CFI *eh_frame;
    GoTable go;
    Range plts[4];
    size_t n_plts;
    Range leaves[LEAVES_MAX];
    size_t n_leaves;

    /* libdw unpacks every debug section to open one, so this waits until it is needed. */
    bool has_debug_frame;
    Dwarf *dwarf;
    Dwarf_CFI *debug_frame;
};

/* The part of an executable segment that lies in a chunk. */
typedef struct Span {
    UnwindTables *tables;
    uint64_t bias; /* from an offset in the file to an address */
    Range addresses;
    uint64_t described_until; /* the end of the latest rule that came from a table */
} Span;

static void tables_find_sections(UnwindTables *tables) {
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(tables->elf, &names) < 0)
        return;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(tables->elf, section));) {
        const char *name = gelf_getshdr(section, &header)
                               ? elf_strptr(tables->elf, names, header.sh_name)
                               : nullptr;

        if (!name || header.sh_type == SHT_NOBITS)
            continue;
        if (endswith(name, "debug_frame"))
            tables->has_debug_frame = true;
        else if ((startswith(name, ".plt") || streq(name, ".iplt")) &&
                 tables->n_plts < ELEMENTSOF(tables->plts))
            tables->plts[tables->n_plts++] =
                (Range){header.sh_addr, header.sh_addr + header.sh_size};
    }

    tables->go = go_table_open(tables->elf);
    if (tables->go.n_functions > 0)
        tables->has_debug_frame = false;
}

UnwindTables *unwind_tables_new(Elf *elf) {
    UnwindTables *tables = NEW(UnwindTables, 1);
    GElf_Ehdr header;

    if (!gelf_getehdr(elf, &header) || header.e_machine != MACHINE ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return tables;
    tables->file = (const uint8_t *)elf_rawfile(elf, &tables->file_size);
    if (!tables->file)
        return tables;

    tables->elf = elf;
    tables->entry = header.e_entry;
    tables->eh_frame = dwarf_getcfi_elf(elf);
    tables_find_sections(tables);
    if (UNWIND_ARM64 && !tables->eh_frame)
        tables->n_leaves = leaf_code_find(elf, tables->leaves);
    return tables;
}

void unwind_tables_free(UnwindTables *tables) {
    if (!tables)
        return;
    dwarf_cfi_end(tables->eh_frame);
    dwarf_end(tables->dwarf);
    free(tables);
}

static Dwarf_CFI *tables_debug_frame(UnwindTables *tables) {
    if (TAKE_VALUE(tables->has_debug_frame, false)) {
        tables->dwarf = dwarf_begin_elf(tables->elf, DWARF_C_READ, nullptr);
        tables->debug_frame = dwarf_getcfi(tables->dwarf);
    }
    return tables->debug_frame;
}

static bool span_has_code(const Span *span, uint64_t address, const char *code, size_t size) {
    uint64_t offset = address - span->bias;

    return offset < span->tables->file_size && span->tables->file_size - offset >= size &&
           memcmp(span->tables->file + offset, code, size) == 0;
}

#define SPAN_HAS_CODE(span, address, code) span_has_code(span, address, code, CODE_SIZE(code))

/* Only GNU ld describes its PLT, and only on x86. */
static UnwindRow plt_row(const Span *span, Range plt, uint64_t address) {
    uint64_t within = (address - plt.start) % PLT_ENTRY_SIZE, entry = address - within;

    if (UNWIND_ARM64) {
        /* stp x16, x30, [sp, #-16]! opens the header, which is two entries long. */
        for (uint64_t at = plt.start; at < MIN(address, plt.start + 8); at += 4)
            if (address < plt.start + 32 && SPAN_HAS_CODE(span, at, "\xf0\x7b\xbf\xa9"))
                return leaf_row(16);
        return leaf_row(0);
    }

    /* The header pushes a word on top of the index that an entry pushed, after jmp or endbr64. */
    if (SPAN_HAS_CODE(span, entry, "\xff\x35"))
        return leaf_row(within < 6 ? 8 : 16);
    uint64_t push = SPAN_HAS_CODE(span, entry, "\xf3\x0f\x1e\xfa") ? 4 : 6;
    return leaf_row(within >= push + 5 && SPAN_HAS_CODE(span, entry + push, "\x68") ? 8 : 0);
}

static UnwindRow undescribed_row(const Span *span, uint64_t address) {
    const UnwindTables *tables = span->tables;

    for (size_t i = 0; i < tables->n_plts; i++)
        if (range_has(tables->plts[i], address))
            return plt_row(span, tables->plts[i], address);
    for (size_t i = 0; i < tables->n_leaves; i++)
        if (range_has(tables->leaves[i], address))
            return leaf_row(0);
    if (tables->entry != 0 && address - tables->entry < ENTRY_CODE_SIZE &&
        span->described_until <= tables->entry)
        return (UnwindRow){.kind = ROW_ENTRY};

    /* A task that is inside rt_sigreturn stands just past the trampoline. */
    if (SPAN_HAS_CODE(span, address - CODE_SIZE(SIGNAL_RETURN_CODE), SIGNAL_RETURN_CODE))
        return (UnwindRow){.kind = ROW_SIGNAL};
    if (!UNWIND_ARM64 && address - span->described_until < CLONE_TAIL_SIZE &&
        SPAN_HAS_CODE(span, span->described_until, SYSCALL_CODE))
        return leaf_row(0);
    return (UnwindRow){.kind = ROW_FRAME_POINTER};
}

static bool span_find_cfi_row(const Span *span, uint64_t address, UnwindRow *ret,
                              uint64_t *ret_end) {
    UnwindTables *tables = span->tables;
    Range range;

    if (!cfi_find_row(tables->eh_frame, address, ret, &range) &&
        !cfi_find_row(tables_debug_frame(tables), address, ret, &range))
        return false;

    Cursor code = elf_file_bytes(tables->elf, range.start - span->bias, range.end - range.start);
    size_t sound =
        torn_code_find(ret, code, (Cursor){.at = tables->file, .left = tables->file_size});

    *ret_end = range.end;
    if (sound < code.left && address < range.start + sound)
        *ret_end = range.start + sound;
    else if (sound < code.left)
        *ret = (UnwindRow){.kind = ROW_UNSUPPORTED};
    return true;
}

static uint64_t span_find_row(Span *span, uint64_t address, UnwindRow *ret) {
    UnwindTables *tables = span->tables;
    uint64_t end;

    if (go_frames_find_row(&tables->go, address, ret, &end) ||
        span_find_cfi_row(span, address, ret, &end))
        return span->described_until = MAX(end, address + 1);

    /* libdw does not tell where the next described code starts. */
    *ret = undescribed_row(span, address);
    return address + INSTRUCTION_ALIGNMENT;
}

/* The first signal trampoline that reaches past `address`, with the byte before it, where the rule
 * for a return to it is looked up. */
static Range span_find_trampoline(const Span *span, uint64_t address) {
    const UnwindTables *tables = span->tables;
    size_t size = CODE_SIZE(SIGNAL_RETURN_CODE);
    uint64_t offset = address - span->bias, from = offset - MIN(offset, size - 1);
    uint64_t to = MIN(span->addresses.end - span->bias + size, tables->file_size);
    const uint8_t *found =
        from < to ? memmem(tables->file + from, to - from, SIGNAL_RETURN_CODE, size) : nullptr;

    if (!found)
        return (Range){UINT64_MAX, UINT64_MAX};

    uint64_t start = (uint64_t)(found - tables->file) + span->bias;
    return (Range){start - 1, start + size};
}

/* A row takes the place of one that starts there too, and is left out if it changes nothing. */
static void rows_add(Buffer *rows, UnwindRow row, uint64_t offset) {
    UnwindRow last;

    row.start = offset % CHUNK_SIZE;
    memcpy(&last, rows->data + rows->size - sizeof(last), sizeof(last));
    if (last.start == row.start)
        rows->size -= sizeof(last);
    else if (row_digest(0, &last) == row_digest(0, &row))
        return;
    buffer_put(rows, &row, sizeof(row));
}

static void span_put_rows(Span *span, Buffer *rows) {
    uint64_t address = span->addresses.start;
    Range trampoline = span_find_trampoline(span, address);

    while (range_has(span->addresses, address)) {
        UnwindRow row = {.kind = ROW_SIGNAL};
        uint64_t end = trampoline.end;

        if (range_has(trampoline, address))
            trampoline = span_find_trampoline(span, end);
        else {
            end = span_find_row(span, address, &row);
            end = MIN(end, trampoline.start);
        }
        rows_add(rows, row, address - span->bias);
        if (end <= address)
            break;
        address = end;
    }
}

void unwind_tables_put_chunk(UnwindTables *tables, uint64_t offset, Buffer *rows) {
    uint64_t done = offset;
    size_t n_segments = 0;
    GElf_Phdr segment;

    buffer_put(rows, &(UnwindRow){.kind = ROW_FRAME_POINTER}, sizeof(UnwindRow));
    if (!tables->elf || offset >= tables->file_size || elf_getphdrnum(tables->elf, &n_segments) < 0)
        return;

    for (size_t i = 0; i < n_segments && gelf_getphdr(tables->elf, (int)i, &segment); i++) {
        uint64_t start = MAX(done, segment.p_offset), bias = segment.p_vaddr - segment.p_offset;
        uint64_t end = MIN(offset + CHUNK_SIZE, segment.p_offset + segment.p_filesz);

        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || start >= end)
            continue;
        span_put_rows(
            &(Span){.tables = tables, .bias = bias, .addresses = {start + bias, end + bias}}, rows);
        done = end;
    }
}

static void tables_free(void *tables) {
    unwind_tables_free(tables);
}

int unwind_tables_inspect(InspectedFile *file, Cursor *request, Buffer *reply) {
    uint64_t offset = cursor_u64(request);

    if (request->overrun || offset % CHUNK_SIZE != 0)
        return -EINVAL;
    if (!file->unwind.data)
        file->unwind = (Attachment){unwind_tables_new(file->elf), tables_free};
    unwind_tables_put_chunk(file->unwind.data, offset, reply);
    return 0;
}
