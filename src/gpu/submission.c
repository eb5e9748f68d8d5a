#include "gpu/submission.h"
#include "gpu/mappings.h"
#include "gpu/staging.h"
#include <assert.h>
#include <math.h>

static void free_commands(wgnn_device *dev, wgnn_commands *c) {
    for (size_t i = 0; i < c->count; i++)
        if (c->programs[i].handle) dev->ops->program_free(dev, &c->programs[i]);
    wgnn_mappings_give_back(c->mappings);
    wgnn_free(c->ports);
    wgnn_free(c);
}

static void free_buffer(wgnn_buffer *buffer) {
    if (buffer->kind == WGNN_BUFFER_DEVICE) buffer->dev->retired_bytes -= buffer->size;
    buffer->dev->ops->buffer_free(buffer);
    wgnn_free(buffer);
}

void wgnn_commands_free(wgnn_device *dev, wgnn_commands *c) {
    if (!c) return;
    if (dev->unsent == c) dev->unsent = NULL;
    if (c->last_use <= dev->finished) {
        free_commands(dev, c);
        return;
    }
    c->next = dev->retired_commands;
    dev->retired_commands = c;
}

void wgnn_buffer_retire(wgnn_buffer *buffer) {
    wgnn_device *dev = buffer->dev;
    if (buffer->kind == WGNN_BUFFER_DEVICE) dev->retired_bytes += buffer->size;
    if (buffer->last_use <= dev->finished) {
        free_buffer(buffer);
        return;
    }
    buffer->next = dev->retired_buffers;
    dev->retired_buffers = buffer;
}

void wgnn_free_retired(wgnn_device *dev, bool all) {
    const uint64_t reached = all ? UINT64_MAX : dev->finished;
    for (wgnn_commands **link = &dev->retired_commands, *c; (c = *link);) {
        if (c->last_use > reached) {
            link = &c->next;
        } else {
            *link = c->next;
            free_commands(dev, c);
        }
    }
    for (wgnn_buffer **link = &dev->retired_buffers, *buffer; (buffer = *link);) {
        if (buffer->last_use > reached) {
            link = &buffer->next;
        } else {
            *link = buffer->next;
            free_buffer(buffer);
        }
    }
}

uint64_t wgnn_promise(wgnn_device *dev, uint64_t ahead) {
    if (dev->promised < dev->submitted + ahead) dev->promised = dev->submitted + ahead;
    return dev->submitted + ahead;
}

static wgnn_status send_until(wgnn_device *dev, uint64_t submission, wgnn_error *err) {
    for (wgnn_commands *c = dev->unsent; dev->unsent && dev->submitted < submission;) {
        WGNN_TRY(dev->ops->program_submit(dev, &c->programs[c->sent], err));
        if (++c->sent == c->count) dev->unsent = NULL;
    }
    return WGNN_OK;
}

wgnn_status wgnn_send_unsent(wgnn_device *dev, wgnn_error *err) { return send_until(dev, UINT64_MAX, err); }

// One keeps the GPU busy while the host submits the other.
enum { PACED_IN_FLIGHT = 2 };

wgnn_status wgnn_commands_submit(wgnn_device *dev, wgnn_commands *c, bool paced, wgnn_error *err) {
    WGNN_TRY(wgnn_staging_flush(dev, err));
    if (!c->count) return WGNN_OK;
    c->sent = 0;
    dev->last_program = c->last_use = wgnn_promise(dev, c->count);
    dev->unsent = c;
    const wgnn_status st = send_until(dev, paced ? dev->submitted + PACED_IN_FLIGHT : UINT64_MAX, err);
    if (st) dev->unsent = NULL;
    return st;
}

void wgnn_device_cancel(wgnn_device *dev, uint64_t submission) {
    if (dev->unsent && dev->unsent->last_use == submission) dev->unsent = NULL;
}

uint64_t wgnn_device_latest(const wgnn_device *dev) {
    return dev->promised > dev->submitted ? dev->promised : dev->submitted;
}

bool wgnn_device_has_sent(const wgnn_device *dev, uint64_t submission) {
    return !dev->unsent || dev->unsent->last_use > submission;
}

// Waking from a sleep takes as long as several small layers do, so a wait first spins.
static double spin_seconds(const wgnn_device *dev) {
    return dev->ops->event_driven || dev->self.caps.adapter.kind == WGNN_ADAPTER_SOFTWARE ? 0 : 3e-3;
}

void wgnn_device_pause(const wgnn_device *dev, double waited) {
    if (waited >= spin_seconds(dev)) wgnn_sleep(fmin(fmax(waited / 100, 10e-6), 2e-3));
}

static wgnn_status poll_once(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    if (block) WGNN_TRY(send_until(dev, submission, err));
    while (!dev->unsent && dev->submitted < submission) WGNN_TRY(dev->ops->copy(dev, NULL, 0, err));
    const uint64_t before = dev->finished;
    const wgnn_status st = dev->ops->poll(dev, submission < dev->submitted ? submission : dev->submitted, block, err);
    if (st == WGNN_DEVICE_LOST) { // Nothing is in flight any more.
        dev->unsent = NULL;
        dev->finished = dev->submitted = wgnn_device_latest(dev);
    }
    if (dev->finished != before) wgnn_free_retired(dev, false);
    return st ? st : send_until(dev, dev->finished + PACED_IN_FLIGHT, err);
}

wgnn_status wgnn_device_await(wgnn_device *dev, uint64_t submission, double seconds, bool *ended, wgnn_error *err) {
    assert(submission <= wgnn_device_latest(dev));
    const double start = wgnn_seconds();
    for (double waited = 0;; waited = wgnn_seconds() - start) {
        WGNN_TRY(poll_once(dev, submission, isinf(seconds) && waited >= spin_seconds(dev), err));
        if (ended) *ended = dev->finished >= submission;
        if (dev->finished >= submission || waited >= seconds) return WGNN_OK;
        if (!isinf(seconds)) wgnn_device_pause(dev, waited);
    }
}

wgnn_status wgnn_device_drain(wgnn_device *dev, wgnn_error *err) {
    WGNN_TRY(wgnn_staging_flush(dev, err));
    return wgnn_device_await(dev, wgnn_device_latest(dev), INFINITY, NULL, err);
}
