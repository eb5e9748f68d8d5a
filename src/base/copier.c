#include "base/copier.h"
#include "base/memory.h"
#include "base/platform.h"
#include <stdatomic.h>
#include <string.h>

enum { MOST_HELPERS = 5, LEAST_BYTES = 4 << 20, BLOCK_BYTES = 128 << 10 };

// The owner takes blocks as the helpers do, so a copy never waits for a helper to start or to wake.
struct wgnn_copier {
    wgnn_thread *helpers[MOST_HELPERS];
    wgnn_monitor *monitor; // Guards what follows.
    uint8_t *to;
    const uint8_t *from;
    size_t bytes, taken, copied;
    bool stopping;
    atomic_uint announcements; // Also read from outside the monitor.
};

static void announce(wgnn_copier *c) {
    c->announcements++;
    wgnn_monitor_announce(c->monitor);
}

// The gap between two copies is usually shorter than waking from a sleep, so this polls first.
static void await_announcement(wgnn_copier *c) {
    const unsigned seen = c->announcements;
    wgnn_monitor_leave(c->monitor);
    const double give_up = wgnn_seconds() + 2e-4;
    while (c->announcements == seen && wgnn_seconds() < give_up) continue;
    wgnn_monitor_enter(c->monitor);
    if (c->announcements == seen) wgnn_monitor_wait(c->monitor);
}

static void copy_block_or_wait(wgnn_copier *c) {
    const size_t left = c->bytes - c->taken, bytes = left < BLOCK_BYTES ? left : BLOCK_BYTES;
    if (!bytes) {
        await_announcement(c);
        return;
    }
    uint8_t *to = c->to + c->taken;
    const uint8_t *from = c->from + c->taken;
    c->taken += bytes;
    wgnn_monitor_leave(c->monitor);
    wgnn_copy_past_cache(to, from, bytes);
    wgnn_monitor_enter(c->monitor);
    c->copied += bytes;
    if (c->copied == c->bytes) announce(c);
}

static void help(void *copier) {
    wgnn_copier *c = copier;
    wgnn_monitor_enter(c->monitor);
    while (!c->stopping) copy_block_or_wait(c);
    wgnn_monitor_leave(c->monitor);
}

// Half the cores at most, since a copy has to wait for a helper that loses its core to other work.
size_t wgnn_copier_helpers(size_t bytes) {
    const size_t threads = bytes >= LEAST_BYTES ? wgnn_host_cores() / 2 : 0;
    return threads ? threads - 1 : 0;
}

wgnn_copier *wgnn_copier_start(size_t helpers) {
    wgnn_copier *c = helpers ? wgnn_alloc(1, sizeof *c) : NULL;
    if (c) c->monitor = wgnn_monitor_create();
    if (!c || !c->monitor) {
        wgnn_free(c);
        return NULL;
    }
    for (size_t i = 0; i < MOST_HELPERS && i < helpers; i++) c->helpers[i] = wgnn_thread_start(help, c);
    return c;
}

void wgnn_copier_copy(wgnn_copier *c, void *to, const void *from, size_t bytes) {
    if (!c) {
        memcpy(to, from, bytes);
        return;
    }
    wgnn_monitor_enter(c->monitor);
    c->to = to;
    c->from = from;
    c->bytes = bytes;
    c->taken = c->copied = 0;
    announce(c);
    while (c->copied < bytes) copy_block_or_wait(c);
    wgnn_monitor_leave(c->monitor);
}

void wgnn_copier_stop(wgnn_copier *c) {
    if (!c) return;
    wgnn_monitor_enter(c->monitor);
    c->stopping = true;
    announce(c);
    wgnn_monitor_leave(c->monitor);
    for (size_t i = 0; i < MOST_HELPERS; i++) wgnn_thread_join(c->helpers[i]);
    wgnn_monitor_free(c->monitor);
    wgnn_free(c);
}
