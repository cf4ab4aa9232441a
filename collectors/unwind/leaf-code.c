#include "collectors/unwind/leaf-code.h"

#include "common/elf/elf-file.h"

#define LEAF_SIZE_MAX (16 * KIB)

/* Each of these calls, or may move the stack pointer. */
static const struct {
    uint32_t mask, value;
} frame_makers[] = {
    {0xfc000000, 0x94000000}, /* bl */
    {0xfeff0000, 0xd63f0000}, /* blr, signed or not */
    {0x3f00001f, 0x1100001f}, /* add or sub sp, immediate */
    {0x3f20001f, 0x0b20001f}, /* add or sub sp, register */
    {0x0a0003e0, 0x080003e0}, /* any load or store at sp */
};

static bool code_is_leaf(Cursor code) {
    while (code.left > 0) {
        uint32_t instruction = cursor_u32(&code);

        for (size_t i = 0; i < ELEMENTSOF(frame_makers); i++)
            if ((instruction & frame_makers[i].mask) == frame_makers[i].value)
                return false;
    }
    return !code.overrun;
}

size_t leaf_code_find(Elf *elf, Range ret[static LEAVES_MAX]) {
    GElf_Shdr header;
    GElf_Sym symbol;
    size_t n = 0;

    Elf_Data *symbols = elf_getdata(elf_file_section_of_type(elf, SHT_DYNSYM, &header), nullptr);
    for (int i = 0; n < LEAVES_MAX && gelf_getsym(symbols, i, &symbol); i++) {
        Cursor code = elf_file_bytes_at(elf, symbol.st_value);

        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0 ||
            symbol.st_size > MIN(code.left, LEAF_SIZE_MAX))
            continue;
        code.left = symbol.st_size;
        if (code_is_leaf(code))
            ret[n++] = (Range){symbol.st_value, symbol.st_value + symbol.st_size};
    }
    return n;
}
