/* Names a PLT stub by the slot that its code jumps through. The order of the relocations is no
 * guide: linkers put those of ifuncs last, wherever their stubs are. */

#include "common/elf/elf-functions.h"

/* Returns the address of the slot that the stub at `address` reads, or 0. */
typedef uint64_t StubDecoder(Cursor code, uint64_t address);

/* jmp *slot(%rip), perhaps after endbr64 and a bnd prefix. */
static uint64_t decode_x86_64(Cursor code, uint64_t address) {
    const uint8_t *start = code.at;

    if (code.left > 4 && memcmp(code.at, "\xf3\x0f\x1e\xfa", 4) == 0)
        cursor_take(&code, 4);
    if (code.left > 0 && *code.at == 0xf2)
        cursor_take(&code, 1);
    if (cursor_u16(&code) != 0x25ff)
        return 0;

    int32_t distance = (int32_t)cursor_u32(&code);
    return address + (code.at - start) + distance;
}

/* adrp x16, slot; ldr x17, [x16, :lo12:slot] */
static uint64_t decode_arm64(Cursor code, uint64_t address) {
    uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);

    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;

    int64_t pages = (int64_t)((int32_t)(adrp << 8) >> 13) * 4 + (adrp >> 29 & 3);
    return (address & ~UINT64_C(0xfff)) + pages * 4096 + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

/* larl %r1, slot */
static uint64_t decode_s390(Cursor code, uint64_t address) {
    return cursor_u16(&code) == 0xc010 ? address + (int64_t)(int32_t)cursor_u32(&code) * 2 : 0;
}

static const struct StubFormat {
    uint16_t machine;
    uint64_t size;
    StubDecoder *decode;
} formats[] = {
    {EM_X86_64, 16, decode_x86_64},
    {EM_AARCH64, 16, decode_arm64},
    {EM_S390, 32, decode_s390},
};

static const struct StubFormat *format_find(Elf *elf) {
    GElf_Ehdr header;

    for (size_t i = 0; i < ELEMENTSOF(formats); i++)
        if (gelf_getehdr(elf, &header) && header.e_machine == formats[i].machine)
            return &formats[i];
    return nullptr;
}

static bool plt_holding(Elf *elf, uint64_t address, GElf_Shdr *ret) {
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    size_t strings;

    if (elf_getshdrstrndx(elf, &strings) < 0)
        return false;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, ret) || address - ret->sh_addr >= ret->sh_size)
            continue;

        const char *name = elf_strptr(elf, strings, ret->sh_name) ?: "";
        for (size_t i = 0; i < ELEMENTSOF(names); i++)
            if (streq(name, names[i]))
                return true;
    }
    return false;
}

static const char *symbol_name(Elf *elf, size_t table, size_t index) {
    Elf_Scn *section = elf_getscn(elf, table);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!gelf_getshdr(section, &header) ||
        !gelf_getsym(elf_getdata(section, nullptr), (int)index, &symbol))
        return "";
    return elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
}

static bool slot_find(Elf *elf, const char *section_name, uint64_t slot, ElfFunction *function,
                      uint64_t *ret_resolver) {
    GElf_Shdr header;
    GElf_Rela relocation;
    Elf_Data *data = elf_getdata(elf_file_section(elf, section_name, &header), nullptr);

    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
        if (relocation.r_offset != slot)
            continue;
        if (GELF_R_SYM(relocation.r_info))
            function->name = symbol_name(elf, header.sh_link, GELF_R_SYM(relocation.r_info));
        else
            *ret_resolver = relocation.r_addend;
        return true;
    }
    return false;
}

bool elf_plt_find(Elf *elf, ElfFunction *function, uint64_t *ret_resolver) {
    const struct StubFormat *format = format_find(elf);
    GElf_Shdr plt;

    if (!format || !plt_holding(elf, function->address, &plt))
        return false;

    /* Stubs that are never bound lazily take 8 bytes on x86. */
    uint64_t size = (plt.sh_entsize ?: plt.sh_addralign) == 8 && format->machine == EM_X86_64
                        ? 8
                        : format->size;
    function->start = function->address - (function->address - plt.sh_addr) % size;
    function->size = size;
    function->stub = true;

    uint64_t slot = format->decode(elf_file_bytes_at(elf, function->start), function->start);
    if (slot && !slot_find(elf, ".rela.plt", slot, function, ret_resolver))
        slot_find(elf, ".rela.dyn", slot, function, ret_resolver);
    return true;
}
