#pragma once

/* Makes a file for a client, on a thread of its own: straight into the file that the client
 * attached to its call, or into a temporary one that then goes out in replies, as fast as the
 * client reads them. */

#include "daemon/control/control.h"

typedef struct DeliveryJob {
    /* These two run on the thread. The members of `reply` make up the last reply. */
    int (*produce)(void *userdata, int out_fd, json_t *reply, Error *error);
    void (*release)(void *userdata);

    /* The last word, from the event loop, however it went. */
    void (*done)(void *userdata);
    void *userdata;
} DeliveryJob;

/* Takes over the call, which is nullptr if its client is gone, and `attached_fd`, which may be -1.
 */
void delivery_start(Control *control, VarlinkCall *call, int attached_fd, const DeliveryJob *job);
void deliveries_cancel(Control *control);

/* Answers the call and returns false if its client has no way to receive a file. */
bool delivery_is_possible(VarlinkCall *call, int attached_fd);

/* Checks the attached file, or opens a temporary one if `*fd` is -1. This waits for the disk. */
int delivery_prepare_file(int *fd, Error *error);

/* Adds "samples", "lost", "size", "start" and "end". */
void delivery_describe(json_t *reply, const FinishResult *result);
