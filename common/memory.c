#include "common/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/sysroot.h"

uint64_t memory_resident(void) {
    _cleanup_free_ char *statm = nullptr;

    const char *second =
        sysroot_read(&statm, "/proc/self/statm") >= 0 ? strchr(statm, ' ') : nullptr;
    return second ? strtoull(second, nullptr, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static int object_shed(struct dl_phdr_info *object, size_t size, void *userdata) {
    uintptr_t page = getauxval(AT_PAGESZ);

    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t start = ALIGN_TO(object->dlpi_addr + segment->p_vaddr, page);
        uintptr_t end = (object->dlpi_addr + segment->p_vaddr + segment->p_filesz) / page * page;

        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
    return 0;
}

void memory_shed(void) {
    malloc_trim(0);
    dl_iterate_phdr(object_shed, nullptr);
}
