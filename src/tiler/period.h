// Finding the pattern in a table that says, for each position of a resized or padded axis, what it is made from.
#ifndef WGNN_TILER_PERIOD_H
#define WGNN_TILER_PERIOD_H

#include "graph/lazy.h"

typedef struct wgnn_table {
    const wgnn_lazy *host;
    bool weighted;          // A tap is a position and the bits of a weight, rather than a position alone.
    int64_t start;          // The first tap that belongs to this axis.
    int64_t taps, from, to; // For each of `to` positions, taps among `from`.
} wgnn_table;

// From `first` up to `end`, each entry is the one `length` before it, moved on by `advance`.
typedef struct wgnn_period {
    int64_t length, advance, first, end;
} wgnn_period;

// False if no pattern covers the middle half of the table, or if one end of it reads from the other.
bool wgnn_table_period(const wgnn_table *table, wgnn_period *out);
// Adds one turn of the pattern to a key.
void wgnn_table_fingerprint(const wgnn_table *table, const wgnn_period *period, wgnn_key *key);
// How many positions could be taken out of the middle before the entries at one end, which a mirror makes look far
// inwards, read past the range from `first` up to `end` at the other. It may be negative.
int64_t wgnn_table_slack(const wgnn_table *table, const wgnn_period *period, int64_t first, int64_t end);
// Narrows a range of the positions read to the range of entries that read nothing else. Either may be empty, with its
// ends crossed by as much as is lacking.
void wgnn_table_inside(const wgnn_table *table, const wgnn_period *period, int64_t *first, int64_t *end);

#endif
