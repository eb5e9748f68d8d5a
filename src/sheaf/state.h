// What the files behind wgnn/sheaf.h share: the sheaf itself, and keeping its fields up to date.
#ifndef WGNN_SHEAF_STATE_H
#define WGNN_SHEAF_STATE_H

#include "sheaf/graph.h"

// Further buffers, named by bits as the public fields are.
enum {
    WGNN_SHEAF_PUBLIC = 2 * WGNN_SHEAF_AUGMENTED - 1,
    WGNN_SHEAF_NODE_TOTALS = 1 << 24,
    WGNN_SHEAF_DEGREES = 1 << 25,
    WGNN_SHEAF_AUGMENTED_DEGREES = 1 << 26,
    WGNN_SHEAF_TOKENS = 1 << 27,
    WGNN_SHEAF_DIRTY_LIST = 1 << 28,
};
enum { WGNN_SHEAF_BUFFERS = 29, WGNN_SHEAF_PLANS = 8 };

typedef struct wgnn_sheaf_settings {
    float beta, masked_above, thresholds[3], high;
    uint32_t token_count;
} wgnn_sheaf_settings;

struct wgnn_sheaf {
    wgnn_device *dev;
    wgnn_sheaf_graph graph;
    wgnn_sheaf_settings settings;
    wgnn_buffer *buffers[WGNN_SHEAF_BUFFERS]; // Made on first use.
    uint32_t fresh;                           // The buffers that are up to date.
    double spectral_bound;                    // 0: not known.

    // The edges whose energy is out of date. Past 30% they are not listed.
    bool all_dirty;
    uint8_t *is_dirty;
    uint32_t *dirty;
    size_t dirty_count;

    struct {
        wgnn_key key;
        wgnn_plan *plan;
    } plans[WGNN_SHEAF_PLANS];
    size_t next_plan;
};

// The whole body of a public function, which makes `call` inside the sheaf's device.
#define WGNN_SHEAF_ENTRY(sheaf, call, err)                                                                             \
    if (!(sheaf)) return wgnn_fail(err, WGNN_INVALID, "%s: the sheaf is NULL", __func__);                              \
    WGNN_TRY(wgnn_device_enter((sheaf)->dev, err));                                                                    \
    const wgnn_status called_ = (call);                                                                                \
    wgnn_device_leave((sheaf)->dev);                                                                                   \
    return called_

// Fills in a sheaf that is all zeros but for its device. Call wgnn_sheaf_clear after a failure too.
wgnn_status wgnn_sheaf_fill(wgnn_sheaf *s, const wgnn_sheaf_desc *d, wgnn_error *err);
void wgnn_sheaf_clear(wgnn_sheaf *s);

wgnn_status wgnn_sheaf_check_range(const wgnn_sheaf *s, wgnn_sheaf_field field, size_t first, const void *data,
                                   size_t count, wgnn_error *err);
wgnn_buffer **wgnn_sheaf_buffer(wgnn_sheaf *s, uint32_t field);
// Makes sure that a field's buffer has room. If it has to grow, its contents are lost.
wgnn_status wgnn_sheaf_reserve(wgnn_sheaf *s, uint32_t field, int64_t words, wgnn_error *err);
void wgnn_sheaf_forget_plans(wgnn_sheaf *s);

void wgnn_sheaf_mark_edge(wgnn_sheaf *s, uint32_t edge);
void wgnn_sheaf_states_changed(wgnn_sheaf *s); // Follow it by marking edges, or by setting all_dirty.
// Starts computing those of the fields that are out of date.
wgnn_status wgnn_sheaf_refresh(wgnn_sheaf *s, uint32_t fields, wgnn_error *err);

#endif
