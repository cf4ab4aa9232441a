#include <malloc.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "collectors/binaries/inspected.h"
#include "collectors/binaries/inspector.h"
#include "collectors/binaries/sandbox.h"
#include "collectors/unwind/tables.h"
#include "common/io.h"
#include "common/log.h"
#include "common/memory.h"

static InspectionHandler *const handlers[N_INSPECTIONS] = {
    [INSPECT_DIGEST] = inspect_digest,
    [INSPECT_SYMBOLS] = inspect_symbols,
    [INSPECT_UNWIND] = unwind_tables_inspect,
};

static bool receive(RequestHeader *header, int *ret_fd, Buffer *body) {
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){header, sizeof(*header)},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };

    if (TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &message, MSG_WAITALL)) != sizeof(*header))
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(ret_fd, CMSG_DATA((struct cmsghdr *)control), sizeof(int));

    return header->inspection < N_INSPECTIONS && header->slot < INSPECTOR_SLOTS &&
           io_read_all(STDIN_FILENO, buffer_extend(body, header->size), header->size) ==
               (ssize_t)header->size;
}

static bool respond(int result, const Buffer *body) {
    _cleanup_(buffer_done) Buffer bytes = {};
    ReplyHeader header = {body->size > INSPECTION_SIZE_MAX ? -EFBIG : result, 0};

    if (header.result >= 0)
        header.size = body->size;
    buffer_put(&bytes, &header, sizeof(header));
    buffer_put(&bytes, body->data, header.size);
    return io_write_all(STDIN_FILENO, bytes.data, bytes.size) >= 0;
}

static int dispatch(Slot *slot, Inspection inspection, int fd, Cursor request, Buffer *reply) {
    FileOffer offer = {};

    if (fd >= 0)
        cursor_copy(&request, &offer, sizeof(offer));
    if (inspection == INSPECT_OPEN)
        return slot_open(slot, fd, &offer, reply);
    if (!slot->file.elf)
        return -EBADF;
    if (inspection == INSPECT_DEBUG_FILE)
        return slot_open_debug_file(slot, fd, &offer);
    if (inspection == INSPECT_CLOSE) {
        slot_close(slot);
        malloc_trim(0);
        return 0;
    }
    return handlers[inspection] ? handlers[inspection](&slot->file, &request, reply) : -EOPNOTSUPP;
}

static bool serve(Slot *slots) {
    _cleanup_(buffer_done) Buffer request = {}, reply = {};
    _cleanup_close_ int fd = -1;
    RequestHeader header;

    if (!receive(&header, &fd, &request))
        return false;

    Slot *slot = &slots[header.slot];
    int r = dispatch(slot, header.inspection, fd,
                     (Cursor){.at = request.data, .left = request.size}, &reply);
    if (!respond(r, &reply))
        return false;

    /* Unwind rows are asked for in bursts, and the symbols of that code follow. */
    if (header.inspection != INSPECT_UNWIND)
        slot_drop_pages(slot);
    return true;
}

int inspector_main(int argc, char **argv) {
    static Slot slots[INSPECTOR_SLOTS];
    int type;

    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) < 0) {
        log_error("'%s' is for tacho's own use (see 'tacho --help')", argv[0]);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "tacho-inspector");
    elf_version(EV_CURRENT);

    int r = sandbox_enter();
    memory_shed();
    if (respond(r, &(Buffer){}) && r >= 0)
        while (serve(slots))
            continue;

    /* Exit handlers would run into the sandbox. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
