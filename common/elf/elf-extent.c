/* A stripped binary still tells, for the sake of exceptions, where each function starts and ends.
 */

#include <dwarf.h>

#include "common/elf/elf-functions.h"
#include "common/u64map.h"

/* How toolchains write addresses in .eh_frame, and in its sorted index. */
#define FRAME_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)
#define INDEX_ENCODING (DW_EH_PE_datarel | DW_EH_PE_sdata4)

static uint64_t take_relative(Cursor *cursor, uint64_t base) {
    return base + (uint64_t)(int32_t)cursor_u32(cursor);
}

/* `entry` is a frame description at `address`, past its length and its pointer to common parts. */
static bool entry_covers(Cursor entry, uint64_t address, ElfFunction *function) {
    uint64_t start = take_relative(&entry, address);
    uint64_t size = cursor_u32(&entry);

    if (entry.overrun || function->address < start || function->address - start >= size)
        return false;
    function->start = start;
    function->size = size;
    return true;
}

static bool index_search(Elf *elf, const GElf_Phdr *segment, ElfFunction *function) {
    Cursor index = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);
    static const uint8_t usual[] = {1, FRAME_ENCODING, DW_EH_PE_udata4, INDEX_ENCODING};
    const void *header = cursor_take(&index, sizeof(usual) + sizeof(uint32_t));
    size_t count = cursor_u32(&index);
    uint64_t start = 0, entry = 0;

    if (!header || memcmp(header, usual, sizeof(usual)) != 0 || count > index.left / 8)
        return false;

    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        Cursor row = index;

        cursor_take(&row, middle * 8);
        uint64_t address = take_relative(&row, segment->p_vaddr);
        if (address > function->address) {
            high = middle;
            continue;
        }
        low = middle + 1;
        start = address;
        entry = take_relative(&row, segment->p_vaddr) + 8;
    }

    /* The two starts agree only if the entry has the usual encoding. */
    ElfFunction found = *function;
    if (!entry_covers(elf_file_bytes_at(elf, entry), entry, &found) || found.start != start)
        return false;
    *function = found;
    return true;
}

static void skip_number(Cursor *cursor) {
    while (cursor_u8(cursor) & 0x80)
        continue;
}

/* The encoding is the last of the augmentation's data in "zR", "zPLR" and "zRS". */
static bool common_part_is_usual(Cursor entry) {
    cursor_u8(&entry);
    const char *augmentation = cursor_string(&entry);
    for (int i = 0; i < 3; i++)
        skip_number(&entry);

    size_t size = cursor_u8(&entry);
    const uint8_t *data = cursor_take(&entry, size);
    return augmentation[0] == 'z' && strchr(augmentation, 'R') && data && size > 0 &&
           data[size - 1] == FRAME_ENCODING;
}

/* Static programs often have no index. */
static bool section_search(Elf *elf, ElfFunction *function) {
    _cleanup_(u64map_done) U64Map usual = {};
    GElf_Shdr header;

    if (!elf_file_section(elf, ".eh_frame", &header) || header.sh_type == SHT_NOBITS)
        return false;

    Cursor rest = elf_file_bytes(elf, header.sh_offset, header.sh_size);
    while (rest.left > 0) {
        uint64_t address = header.sh_addr + header.sh_size - rest.left;
        Cursor entry = {.left = cursor_u32(&rest), .swap = rest.swap};

        entry.at = cursor_take(&rest, entry.left);
        if (!entry.at)
            break;

        uint32_t back = cursor_u32(&entry);
        if (back == 0 && common_part_is_usual(entry))
            u64map_put(&usual, address, true);
        if (u64map_get(&usual, address + 4 - back) && entry_covers(entry, address + 8, function))
            return true;
    }
    return false;
}

bool elf_extent_find(Elf *elf, ElfFunction *function) {
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            return index_search(elf, &segment, function);
    return section_search(elf, function);
}
