// The kernels that walk a sheaf's graph. They gather rather than scatter, so equal inputs give equal bits.
#ifndef WGNN_KERNELS_SHEAF_H
#define WGNN_KERNELS_SHEAF_H

#include "kernels/sheaf/segments.h"

enum { WGNN_SHEAF_BANKS = 8, WGNN_SHEAF_WIDEST_BLOCK = 64 };

typedef struct wgnn_edge_row {
    uint32_t node[2], map[2]; // The source's, then the target's.
} wgnn_edge_row;

typedef struct wgnn_map_row {
    uint32_t kind_and_columns; // kind + 8 columns.
    uint32_t values, bias;     // Where they start; WGNN_SHEAF_NONE for no bias.
    // In `tables`, for a projection or a sparse map: the number of entries, a sorted (row, column, value's place) for
    // each, and then a sorted (column, row, value's place) for each.
    uint32_t entries;
} wgnn_map_row;

typedef enum wgnn_sheaf_form {
    WGNN_FORM_GENERAL,
    WGNN_FORM_PLAIN, // One dimension, identity maps, no biases.
    WGNN_FORM_DENSE, // One dimension that is a small multiple of 4, dense maps, one channel.
} wgnn_sheaf_form;

// A graph on the device. A row of a state or a residual is `channels` floats.
typedef struct wgnn_sheaf_tables {
    wgnn_sheaf_form form;
    bool has_sparse, has_blocks, has_bias; // Blocks: some map is neither the identity nor diagonal.
    int64_t nodes, edges, channels, state_rows, residual_rows;
    int64_t dimension;          // Of every node and edge, or 0.
    int64_t widest, widest_hub; // The largest dimension of a node, and of one whose ends take several pieces.
    wgnn_buffer *edge_rows, *map_rows, *weights;
    wgnn_buffer *tables; // With no one dimension, it begins with the nodes' first rows and then the edges'.
    // Map values can outgrow a binding, so they lie in banks of 2^bank_shift floats.
    wgnn_buffer *banks[WGNN_SHEAF_BANKS];
    int bank_count, bank_shift;
    wgnn_segments ends; // By node. `other` is the neighbour in a plain sheaf, and otherwise this end's map.
} wgnn_sheaf_tables;

// How many floats a buffer needs to take a product, or the diagonal or blocks: more than the result, if there are hubs.
int64_t wgnn_sheaf_product_room(const wgnn_sheaf_tables *t);
int64_t wgnn_sheaf_degree_room(const wgnn_sheaf_tables *t, bool blocks);

// Whether two graphs sum an edge's energy in the same order.
bool wgnn_sheaf_rounds_alike(const wgnn_caps *caps, const wgnn_sheaf_tables *a, const wgnn_sheaf_tables *b);

// Of all the edges, or if there is a list of the `listed` edges in it; then the total of all, into total[0].
wgnn_status wgnn_plan_sheaf_energy(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, wgnn_buffer *list,
                                   int64_t listed, wgnn_buffer *energies, wgnn_buffer *total, wgnn_error *err);
wgnn_status wgnn_plan_sheaf_residuals(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, wgnn_buffer *out,
                                      wgnn_error *err);
// The Laplacian product, or with the biases the gradient.
wgnn_status wgnn_plan_sheaf_product(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *x, bool biased,
                                    wgnn_buffer *out, wgnn_error *err);
wgnn_status wgnn_plan_sheaf_diagonal(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *out, wgnn_error *err);

// The normalised product with D + shift I. The first prepares `degrees`, which lasts until a weight or a map changes.
wgnn_status wgnn_plan_sheaf_degrees(wgnn_plan *plan, const wgnn_sheaf_tables *t, float shift, wgnn_buffer *degrees,
                                    wgnn_error *err);
wgnn_status wgnn_plan_sheaf_normalized(wgnn_plan *plan, const wgnn_sheaf_tables *t, float shift, wgnn_buffer *degrees,
                                       wgnn_buffer *x, wgnn_buffer *out, wgnn_error *err);

#endif
