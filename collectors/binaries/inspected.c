#include "collectors/binaries/inspected.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>
#include <zlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/alloc.h"

/* Longer stretches are sampled. */
#define SKETCH_WHOLE_MAX (64 * KIB)
#define DIGEST_WHOLE_MAX GIB
#define SAMPLE_COUNT 8
#define SAMPLE_SIZE KIB

static void image_close(FileImage *image, Elf **elf) {
    elf_end(TAKE_PTR(*elf));
    if (image->data)
        munmap(image->data, image->size);
    *image = (FileImage){};
}

/* libelf updates a section's header when it decompresses the section. */
static void image_unprotect_headers(FileImage *image, const GElf_Ehdr *header, size_t n) {
    size_t page = getpagesize();

    if (header->e_shoff >= image->size)
        return;
    image->headers_start = header->e_shoff / page * page;
    image->headers_end = ALIGN_TO(MIN(header->e_shoff + n * sizeof(GElf_Shdr), image->size), page);
    mprotect(image->data + image->headers_start, image->headers_end - image->headers_start,
             PROT_READ | PROT_WRITE);
}

/* elf_begin() would need fstat(), which the sandbox cannot allow without allowing paths. */
static int image_open(FileImage *image, int fd, uint64_t size, Elf **ret) {
    GElf_Ehdr header;
    size_t n_sections;

    void *data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return negative_errno();
    *image = (FileImage){.data = data, .size = size};

    *ret = elf_memory(data, size);
    if (!gelf_getehdr(*ret, &header) || elf_getshdrnum(*ret, &n_sections) < 0) {
        image_close(image, ret);
        return -ENOEXEC;
    }
    image_unprotect_headers(image, &header, n_sections);
    return 0;
}

static void image_drop_pages(FileImage *image) {
    if (image->headers_start > 0)
        madvise(image->data, image->headers_start, MADV_DONTNEED);
    if (image->headers_end < image->size)
        madvise(image->data + image->headers_end, image->size - image->headers_end, MADV_DONTNEED);
}

static uint64_t digest_bytes(uint64_t digest, Cursor bytes, size_t whole_max) {
    if (bytes.left <= whole_max)
        return XXH3_64bits_withSeed(bytes.at, bytes.left, digest);

    size_t step = (bytes.left - SAMPLE_SIZE) / (SAMPLE_COUNT - 1);
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        digest = XXH3_64bits_withSeed(bytes.at + i * step, SAMPLE_SIZE, digest + bytes.left);
    return digest;
}

static uint64_t digest_section(uint64_t digest, Elf *elf, const GElf_Shdr *header,
                               size_t whole_max) {
    return digest_bytes(digest, elf_file_bytes(elf, header->sh_offset, header->sh_size), whole_max);
}

static FileDigest digest_file(Elf *elf, size_t whole_max) {
    FileDigest digest = {};
    GElf_Shdr symbols, names;
    GElf_Phdr load;

    for (int i = 0; gelf_getphdr(elf, i, &load); i++) {
        if (load.p_type != PT_LOAD || (load.p_flags & (PF_W | PF_X)) == PF_W)
            continue;

        /* The ELF header says where the sections are, which stripping changes. */
        Cursor bytes = elf_file_bytes(elf, load.p_offset, load.p_filesz);
        if (load.p_offset == 0)
            cursor_take(&bytes, sizeof(GElf_Ehdr));
        digest.code = digest_bytes(digest.code + load.p_offset, bytes, whole_max);
    }

    if (elf_file_section_of_type(elf, SHT_SYMTAB, &symbols) &&
        gelf_getshdr(elf_getscn(elf, symbols.sh_link), &names))
        digest.names =
            digest_section(digest_section(0, elf, &symbols, whole_max), elf, &names, whole_max);
    return digest;
}

int inspect_digest(InspectedFile *file, Cursor *request, Buffer *reply) {
    FileDigest digest = digest_file(file->elf, DIGEST_WHOLE_MAX);

    buffer_put(reply, &digest, sizeof(digest));
    return 0;
}

/* Bazel gives every Go program the same Go build id, and the linker derives the GNU one from it. */
static bool build_id_is_placeholder(Elf *elf) {
    GElf_Shdr header;

    if (!elf_file_section(elf, ".note.go.buildid", &header))
        return false;

    Cursor note = elf_file_bytes(elf, header.sh_offset, MIN(header.sh_size, 32));
    return memmem(note.at, note.left, "redacted", strlen("redacted"));
}

int slot_open(Slot *slot, int fd, const FileOffer *offer, Buffer *reply) {
    const SymbolTable *description = &slot->description;
    GElf_Word checksum;

    slot_close(slot);
    int r = image_open(&slot->image, fd, offer->size, &slot->file.elf);
    if (r >= 0)
        r = elf_file_describe(slot->file.elf, &slot->description);
    if (r < 0)
        return r;

    Elf *elf = slot->functions.elf = slot->file.elf;
    FileFacts *facts = memset(buffer_extend(reply, sizeof(*facts)), 0, sizeof(*facts));
    facts->sketch = digest_file(elf, SKETCH_WHOLE_MAX);
    facts->e_machine = description->e_machine;
    facts->elf64 = description->elf64;
    if (!build_id_is_placeholder(elf))
        facts->build_id = description->build_id;

    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    if (link && !strchr(link, '/'))
        strncpy(facts->debug_link, link, NAME_MAX);

    buffer_put(reply, description->segments, description->n_segments * sizeof(Segment));
    return 0;
}

static bool debug_file_matches(const Slot *slot, bool trust_build_id) {
    Elf *elf = slot->file.elf, *debug = slot->file.debug;
    BuildId id = elf_file_build_id(debug);
    GElf_Shdr text, debug_text;
    GElf_Word checksum;

    if (!build_id_equal(&id, &slot->description.build_id))
        return false;
    if (elf_file_section(elf, ".text", &text) &&
        (!elf_file_section(debug, ".text", &debug_text) || text.sh_addr != debug_text.sh_addr ||
         text.sh_size != debug_text.sh_size))
        return false;
    if (id.size > 0 && trust_build_id)
        return true;
    return dwelf_elf_gnu_debuglink(elf, &checksum) &&
           crc32_z(0, slot->debug_image.data, slot->debug_image.size) == checksum;
}

int slot_open_debug_file(Slot *slot, int fd, const FileOffer *offer) {
    if (slot->file.debug)
        return -EEXIST;

    int r = image_open(&slot->debug_image, fd, offer->size, &slot->file.debug);
    if (r < 0)
        return r;
    if (!debug_file_matches(slot, offer->trust_build_id)) {
        image_close(&slot->debug_image, &slot->file.debug);
        return -ESRCH;
    }
    slot->functions.debug = slot->file.debug;
    return 0;
}

void slot_close(Slot *slot) {
    attachment_done(&slot->file.unwind);
    elf_functions_done(&slot->functions);
    symbol_table_done(&slot->description);
    image_close(&slot->debug_image, &slot->file.debug);
    image_close(&slot->image, &slot->file.elf);
}

void slot_drop_pages(Slot *slot) {
    image_drop_pages(&slot->image);
    image_drop_pages(&slot->debug_image);
}

static void segment_put_functions(Slot *slot, const Segment *segment, Cursor offsets,
                                  Buffer *reply) {
    ElfFunction previous = {};

    while (offsets.left > 0) {
        uint64_t into = cursor_u64(&offsets) - segment->offset;
        if (into >= segment->size)
            continue;

        ElfFunction function = elf_functions_find(&slot->functions, segment->address + into);
        if (function.size == 0 ||
            (function.start == previous.start && function.size == previous.size))
            continue;
        previous = function;

        uint64_t start = MAX(function.start, segment->address);
        uint64_t end = MIN(function.start + function.size, segment->address + segment->size);
        buffer_put_u64(reply, start - segment->address + segment->offset);
        buffer_put_u64(reply, end - start);
        elf_function_put_name(&function, reply);
    }
}

int inspect_symbols(InspectedFile *file, Cursor *request, Buffer *reply) {
    Slot *slot = (Slot *)file;

    for (size_t i = 0; i < slot->description.n_segments; i++)
        segment_put_functions(slot, &slot->description.segments[i], *request, reply);
    return 0;
}
