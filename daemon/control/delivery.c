#include "daemon/control/delivery.h"

#include <fcntl.h>
#include <malloc.h>
#include <resolv.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/perfdata/scratch.h"
#include "common/text.h"
#include "daemon/status.h"
#include "daemon/worker.h"

#define CHUNK_SIZE (48 * KIB)
#define CHUNK_TEXT_SIZE (CHUNK_SIZE / 3 * 4 + 1) /* in base64 */

struct Delivery {
    Control *control;
    VarlinkCall *call; /* nullptr once answered or gone */
    DeliveryJob job;
    Worker *worker;
    void (*next_step)(Delivery *delivery); /* set while the thread is at work */

    bool streamed;
    int fd;
    int producer_fd; /* a copy that cancelling can take away */
    off_t offset;
    char *chunk;
    json_t *reply;
    int result;
    Error error;
    Delivery *prev, *next;
};

bool delivery_is_possible(VarlinkCall *call, int attached_fd) {
    if (attached_fd >= 0 || varlink_call_wants_more(call))
        return true;

    control_fail(call, "InvalidRequest", "the file comes in several replies; call with \"more\"");
    return false;
}

/* A pipe or a device could hold the thread for ever, and what a file holds already is not ours. */
int delivery_prepare_file(int *fd, Error *error) {
    struct stat st;

    if (*fd < 0) {
        *fd = scratch_open(error);
        return MIN(*fd, 0);
    }
    if (fstat(*fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > 0 ||
        (fcntl(*fd, F_GETFL) & (O_ACCMODE | O_APPEND)) != O_RDWR || lseek(*fd, 0, SEEK_CUR) != 0)
        return error_set(error, -EBADF,
                         "the attached file must be regular, empty, and open to read and write "
                         "at offset 0, without O_APPEND");
    return 0;
}

void delivery_describe(json_t *reply, const FinishResult *result) {
    json_object_update_new(
        reply,
        json_pack("{s:I, s:I, s:I, s:o, s:o}", "samples", (json_int_t)result->n_samples, "lost",
                  (json_int_t)result->n_lost, "size", (json_int_t)result->size, "start",
                  wall_to_json(result->start_wall), "end", wall_to_json(result->end_wall)));
}

/* Closing the last reference to a large file waits for the disk too. */
static void run_release(void *data) {
    Delivery *delivery = data;

    closep(&delivery->producer_fd);
    closep(&delivery->fd);
    delivery->job.release(delivery->job.userdata);

    /* What a large dump needed is not to stay resident for months. */
    malloc_trim(0);
}

static void delivery_free(void *data) {
    _cleanup_free_ Delivery *delivery = data;

    worker_free(delivery->worker);
    json_decref(delivery->reply);
    free(delivery->chunk);
    delivery->job.done(delivery->job.userdata);
}

static void delivery_end(Delivery *delivery) {
    if (delivery->call && delivery->result < 0)
        control_fail(delivery->call, delivery->result == -ENODATA ? "NoData" : "Failed", "%s",
                     delivery->error.message);
    else if (delivery->call)
        varlink_reply(delivery->call, TAKE_PTR(delivery->reply));

    DL_DELETE(delivery->control->deliveries, delivery);
    if (delivery->worker)
        worker_submit(delivery->worker, run_release, delivery_free, delivery);
    else {
        run_release(delivery);
        delivery_free(delivery);
    }
}

static void on_step_done(void *data) {
    Delivery *delivery = data;
    void (*next_step)(Delivery *delivery) = TAKE_PTR(delivery->next_step);

    if (!delivery->call || delivery->result < 0)
        delivery_end(delivery);
    else
        next_step(delivery);
}

static void delivery_step(Delivery *delivery, void (*run)(void *data),
                          void (*next_step)(Delivery *delivery)) {
    delivery->next_step = next_step;
    worker_submit(delivery->worker, run, on_step_done, delivery);
}

static void run_read(void *data) {
    Delivery *delivery = data;
    uint8_t bytes[CHUNK_SIZE];

    ssize_t n = pread(delivery->fd, bytes, sizeof(bytes), delivery->offset);
    if (n < 0)
        delivery->result = error_set_errno(&delivery->error, "cannot read the file back: %m");
    else if (n > 0) {
        delivery->offset += n;
        delivery->chunk = NEW(char, CHUNK_TEXT_SIZE);
        b64_ntop(bytes, n, delivery->chunk, CHUNK_TEXT_SIZE);
    }
}

static void delivery_send(Delivery *delivery) {
    _cleanup_free_ char *chunk = TAKE_PTR(delivery->chunk);

    if (chunk)
        varlink_continue(delivery->call, json_pack("{s:s}", "data", chunk));
    else
        delivery_end(delivery);
}

static void delivery_read(Delivery *delivery) {
    delivery_step(delivery, run_read, delivery_send);
}

static void on_drained(void *userdata) {
    Delivery *delivery = userdata;

    /* What drained may be a reply from before the delivery began. */
    if (!delivery->next_step)
        delivery_read(delivery);
}

static void run_produce(void *data) {
    Delivery *delivery = data;

    delivery->result = delivery->job.produce(delivery->job.userdata, delivery->producer_fd,
                                             delivery->reply, &delivery->error);
}

static void delivery_produce(Delivery *delivery) {
    delivery->producer_fd = fcntl(delivery->fd, F_DUPFD_CLOEXEC, 0);
    if (delivery->producer_fd < 0) {
        delivery->result =
            io_write_error(&delivery->error, negative_errno(), "cannot write the file");
        delivery_end(delivery);
    } else
        delivery_step(delivery, run_produce, delivery->streamed ? delivery_read : delivery_end);
}

static void run_prepare(void *data) {
    Delivery *delivery = data;

    delivery->result = delivery_prepare_file(&delivery->fd, &delivery->error);
}

/* The producer stops at its next write, which now fails. */
static void on_gone(void *userdata) {
    Delivery *delivery = userdata;

    delivery->call = nullptr;
    if (!delivery->next_step)
        delivery_end(delivery);
    else if (delivery->producer_fd >= 0) {
        _cleanup_close_ int unwritable = open("/dev/null", O_RDONLY | O_CLOEXEC);

        if (unwritable >= 0)
            dup3(unwritable, delivery->producer_fd, O_CLOEXEC);
    }
}

static void delivery_cancel(Delivery *delivery) {
    if (delivery->call)
        control_fail(delivery->call, "Busy", CONTROL_STOPPING_MESSAGE);
    on_gone(delivery);
}

void delivery_start(Control *control, VarlinkCall *call, int attached_fd, const DeliveryJob *job) {
    Delivery *delivery = NEW(Delivery, 1);

    *delivery = (Delivery){
        .control = control,
        .call = call,
        .job = *job,
        .streamed = attached_fd < 0,
        .fd = attached_fd,
        .producer_fd = -1,
        .reply = json_object(),
    };
    DL_APPEND(control->deliveries, delivery);
    if (call)
        varlink_call_watch(call, on_gone, on_drained, delivery);

    int r = worker_new(control->manager->context.loop, "tacho-deliver", &delivery->worker);
    if (r < 0)
        delivery->result = error_set(&delivery->error, r, "cannot start a thread: %m");

    if (r < 0 || !call)
        delivery_end(delivery);
    else if (control->manager->stopping)
        delivery_cancel(delivery);
    else
        delivery_step(delivery, run_prepare, delivery_produce);
}

void deliveries_cancel(Control *control) {
    Delivery *delivery, *next;

    DL_FOREACH_SAFE(control->deliveries, delivery, next)
        delivery_cancel(delivery);
}
