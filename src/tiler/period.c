// Resizing and padding reach the graph as tables of source positions. One that is periodic acts like a strided
// convolution, and so has a receptive field. Nearest resizing by 3/2 is 0 0 1 2 2 3 4 4 5: 3 entries, advancing by 2.
#include "tiler/period.h"
#include "tiler/ratio.h"
#include <math.h>

enum { LONGEST_PERIOD = 64 };
// Weights that differ by less are the same but for rounding.
static const double SAME_WEIGHT = 1e-6;
// A fingerprint has to round them, and does so coarsely so that equal ones seldom fall apart.
static const double NOTED_WEIGHT = 1.0 / 1009;

static int64_t position_of(const wgnn_table *t, int64_t entry, int64_t tap) {
    const int64_t index = (t->start + entry * t->taps + tap) * (t->weighted ? 2 : 1);
    const int64_t position = wgnn_element_int(t->host->data, t->host->type, (size_t)index);
    return position < 0 ? position + t->from : position;
}

static double weight_of(const wgnn_table *t, int64_t entry, int64_t tap) {
    const int64_t index = 2 * (t->start + entry * t->taps + tap) + 1;
    return t->weighted ? wgnn_element_float(t->host->data, WGNN_F32, (size_t)index) : 1;
}

static bool repeats(const wgnn_table *t, const wgnn_period *p, int64_t entry) {
    for (int64_t tap = 0; tap < t->taps; tap++)
        if (position_of(t, entry + p->length, tap) != position_of(t, entry, tap) + p->advance ||
            fabs(weight_of(t, entry + p->length, tap) - weight_of(t, entry, tap)) > SAME_WEIGHT)
            return false;
    return true;
}

// The pattern of that length around the middle, which is empty if there is none.
static wgnn_period grow(const wgnn_table *t, int64_t length) {
    const int64_t middle = (t->to - length) / 2;
    const int64_t advance = position_of(t, middle + length, 0) - position_of(t, middle, 0);
    wgnn_period p = {.length = length, .advance = advance, .first = middle, .end = middle};
    if (p.advance < 1 || !repeats(t, &p, middle)) return p;
    while (p.first > 0 && repeats(t, &p, p.first - 1)) p.first--;
    while (p.end + length < t->to && repeats(t, &p, p.end)) p.end++;
    p.end += length;
    return p;
}

bool wgnn_table_period(const wgnn_table *table, wgnn_period *out) {
    *out = (wgnn_period){0};
    for (int64_t length = 1; length <= LONGEST_PERIOD && 2 * length <= table->to; length++) {
        const wgnn_period p = grow(table, length);
        if (p.end - p.first >= 2 * length && p.end - p.first > out->end - out->first) *out = p;
    }
    if (2 * (out->end - out->first) <= table->to) return false;
    for (int64_t entry = 0; entry < table->to; entry++) {
        const bool at_start = entry < out->first, at_end = entry >= out->end;
        for (int64_t tap = 0; (at_start || at_end) && tap < table->taps; tap++) {
            const int64_t past_middle = 2 * position_of(table, entry, tap) + 1 - table->from;
            const bool reads_other_end = at_start ? past_middle > 0 : past_middle < 0;
            if (reads_other_end) return false;
        }
    }
    return true;
}

void wgnn_table_fingerprint(const wgnn_table *table, const wgnn_period *period, wgnn_key *key) {
    wgnn_key_add_int(key, period->first);
    for (int64_t entry = period->first; entry < period->first + period->length; entry++)
        for (int64_t tap = 0; tap < table->taps; tap++) {
            wgnn_key_add_int(key, position_of(table, entry, tap));
            wgnn_key_add_int(key, llround(weight_of(table, entry, tap) / NOTED_WEIGHT));
        }
}

int64_t wgnn_table_slack(const wgnn_table *table, const wgnn_period *period, int64_t first, int64_t end) {
    // Resizing to a single entry is a special case in some modes.
    int64_t slack = wgnn_min((table->to - 2) * period->advance / period->length, table->from);
    for (int64_t entry = 0; entry < period->first; entry++)
        slack = wgnn_min(slack, end - 1 - position_of(table, entry, table->taps - 1));
    for (int64_t entry = period->end; entry < table->to; entry++)
        slack = wgnn_min(slack, position_of(table, entry, 0) - first);
    return slack;
}

// The lowest or highest position that an entry reads, with the pattern continued without end.
static int64_t extreme(const wgnn_table *t, const wgnn_period *p, int64_t entry, bool highest) {
    const int64_t turns = wgnn_div_down(entry - p->first, p->length);
    return position_of(t, entry - turns * p->length, highest ? t->taps - 1 : 0) + turns * p->advance;
}

void wgnn_table_inside(const wgnn_table *table, const wgnn_period *period, int64_t *first, int64_t *end) {
    const int64_t origin = period->first, length = period->length;
    // Whole periods inwards of each answer, and then back out one entry at a time.
    int64_t low = origin + length * (wgnn_div_up(*first - extreme(table, period, origin, false), period->advance) + 1);
    int64_t high = origin + length * (wgnn_div_down(*end - extreme(table, period, origin, true), period->advance) - 2);
    while (extreme(table, period, low - 1, false) >= *first) low--;
    while (extreme(table, period, high, true) < *end) high++;
    *first = wgnn_max(low, period->first);
    *end = wgnn_min(high, period->end);
}
