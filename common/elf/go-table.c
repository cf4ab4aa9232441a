#include "common/elf/go-table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

#define FUNCTION_NAME_AT 4
#define FUNCTION_DELTAS_AT 16

/* Past the reach of a branch, Go splits its code, and a linker may move the pieces apart. */
#define UNSPLIT_MAX_ARM64 (124 * MIB)
#define UNSPLIT_MAX (28 * MIB)

static Cursor table_at(const GoTable *go, uint64_t offset) {
    Cursor cursor = go->bytes;

    cursor_take(&cursor, MIN(offset, cursor.left));
    return cursor;
}

static uint32_t table_u32(const GoTable *go, uint64_t offset) {
    Cursor cursor = table_at(go, offset);

    return cursor_u32(&cursor);
}

static uint64_t function_start(const GoTable *go, uint64_t index) {
    return go->text + table_u32(go, go->functions_at + 8 * index);
}

GoTable go_table_parse(Cursor bytes, uint64_t text, uint64_t text_size) {
    GoTable go = {.bytes = bytes};
    uint32_t magic = cursor_u32(&bytes);

    go.flags_at = magic == MAGIC_1_18 ? 37 : 41;
    cursor_take(&bytes, 2);
    go.quantum = cursor_u8(&bytes);
    uint8_t pointer_size = cursor_u8(&bytes);
    go.n_functions = cursor_u64(&bytes);
    cursor_u64(&bytes);
    go.text = cursor_u64(&bytes);
    go.names_at = cursor_u64(&bytes);
    cursor_take(&bytes, 2 * sizeof(uint64_t));
    go.deltas_at = cursor_u64(&bytes);
    go.functions_at = cursor_u64(&bytes);

    if (bytes.overrun || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || pointer_size != 8 ||
        go.n_functions > go.bytes.left / 8)
        return (GoTable){};

    /* Where the header leaves it to a relocation, the start is known only if all code is Go's. */
    if (go.text == 0) {
        if (text_size - function_start(&go, go.n_functions) > 64)
            return (GoTable){};
        go.text = text;
    }
    return go;
}

GoTable go_table_open(Elf *elf) {
    GElf_Shdr table, text;
    GElf_Ehdr header;

    if (!gelf_getehdr(elf, &header) || !elf_file_section(elf, ".text", &text) ||
        !(elf_file_section(elf, ".gopclntab", &table) ||
          elf_file_section(elf, ".data.rel.ro.gopclntab", &table)) ||
        table.sh_type == SHT_NOBITS)
        return (GoTable){};

    GoTable go = go_table_parse(elf_file_bytes(elf, table.sh_offset, table.sh_size), text.sh_addr,
                                text.sh_size);
    if (go.n_functions > 0 && header.e_machine != EM_X86_64 &&
        function_start(&go, go.n_functions) - go.text >
            (header.e_machine == EM_AARCH64 ? UNSPLIT_MAX_ARM64 : UNSPLIT_MAX))
        return (GoTable){};
    return go;
}

bool go_table_find(const GoTable *go, uint64_t address, GoFunction *ret) {
    uint64_t low = 0, high = go->n_functions;

    if (high == 0 || address < function_start(go, 0) || address >= function_start(go, high))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        if (function_start(go, middle) <= address)
            low = middle;
        else
            high = middle;
    }

    uint64_t function = go->functions_at + table_u32(go, go->functions_at + 8 * low + 4);
    uint32_t deltas = table_u32(go, function + FUNCTION_DELTAS_AT);
    Cursor name = table_at(go, go->names_at + table_u32(go, function + FUNCTION_NAME_AT));
    Cursor flags = table_at(go, function + go->flags_at);

    *ret = (GoFunction){
        .start = function_start(go, low),
        .end = function_start(go, high),
        .name = cursor_string(&name),
        .flags = cursor_u8(&flags),
        .frame_sizes = table_at(go, deltas ? go->deltas_at + deltas : UINT64_MAX),
    };
    return true;
}
