// Cellular sheaves: how far the vectors on a graph's nodes disagree across its edges. docs/sheaves.md has the maths.
#ifndef WGNN_SHEAF_H
#define WGNN_SHEAF_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

// A graph with its states and maps, resident on a device. The caller allocates every struct below, so the layouts of
// all but the descriptors are fixed.
typedef struct wgnn_sheaf wgnn_sheaf;

// A map takes d numbers to k. Beside each kind is what it takes from the descriptor's values and indices.
typedef enum wgnn_sheaf_map_kind {
    WGNN_SHEAF_MAP_IDENTITY = 0,   // Nothing; k = d.
    WGNN_SHEAF_MAP_DIAGONAL = 1,   // k values; k = d.
    WGNN_SHEAF_MAP_PROJECTION = 2, // k indices.
    WGNN_SHEAF_MAP_DENSE = 3,      // k d values, row-major.
    WGNN_SHEAF_MAP_CSR = 4,        // A value for each entry. The indices are k + 1 row pointers, then the columns.
    WGNN_SHEAF_MAP_TRIPLES = 5,    // A value and two indices, row then column, for each entry. Duplicates add.
} wgnn_sheaf_map_kind;

typedef struct wgnn_sheaf_map {
    uint32_t kind;          // A wgnn_sheaf_map_kind.
    uint32_t rows, columns; // k and d.
    uint32_t entries;       // Of a CSR or TRIPLES map.
    uint32_t has_bias;      // k more values follow the map's own. Every channel has the same bias.
} wgnn_sheaf_map;

// In place of a map's number: the identity, with no bias.
#define WGNN_SHEAF_NO_MAP 4294967295

// Everything is copied.
typedef struct wgnn_sheaf_desc {
    size_t struct_size; // Set by WGNN_SHEAF_DESC.
    size_t node_count;
    uint32_t channels;          // A state is [dimension, channels]. 0: 1.
    uint32_t dimension;         // Of every node, unless
    const uint32_t *dimensions; // this gives one for each node.
    const float *states;        // One after another. NULL: zeros.

    size_t edge_count;
    const uint32_t *sources, *targets;
    const uint32_t *source_maps, *target_maps; // Numbers in `maps`, which edges may share. NULL: WGNN_SHEAF_NO_MAP.
    const float *weights; // NULL: ones. An edge of weight 0 adds nothing to any sum, even if it reads a NaN.

    size_t map_count, value_count, index_count;
    const wgnn_sheaf_map *maps; // Each takes its values and indices from where the one before it stopped.
    const float *values;
    const uint32_t *indices;
} wgnn_sheaf_desc;
#define WGNN_SHEAF_DESC(...) WGNN_DESC(wgnn_sheaf_desc, __VA_ARGS__)

// An index out of range, dimensions that disagree, a negative weight and a weight or map value that is not finite are
// refused, and the message names the edge. On failure *out is NULL.
WGNN_API wgnn_status wgnn_sheaf_create(wgnn_device *dev, const wgnn_sheaf_desc *desc, wgnn_sheaf **out,
                                       wgnn_error *err);
WGNN_API void wgnn_sheaf_free(wgnn_sheaf *sheaf);

// Removes edges, whose successors move down, then appends the nodes, edges and maps of `added`, which may be NULL.
// Its edges number nodes and maps as the whole sheaf will. The tables are rebuilt, which takes as long as creating
// them did, but only the new edges become dirty. A failure changes nothing.
WGNN_API wgnn_status wgnn_sheaf_edit(wgnn_sheaf *sheaf, const uint32_t *removed, size_t removed_count,
                                     const wgnn_sheaf_desc *added, wgnn_error *err);

// The arrays that a sheaf holds or computes. Their elements are floats unless a struct is named.
typedef enum wgnn_sheaf_field {
    WGNN_SHEAF_STATES = 0x1, // The first three can be written, and are laid out as in the descriptor.
    WGNN_SHEAF_WEIGHTS = 0x2,
    WGNN_SHEAF_MAP_VALUES = 0x4,
    WGNN_SHEAF_ENERGY = 0x8,          // The total.
    WGNN_SHEAF_EDGE_ENERGY = 0x10,    // The weight times the squared norm of the residual.
    WGNN_SHEAF_LOCAL_ENERGY = 0x20,   // For each node, the sum over its edges.
    WGNN_SHEAF_RESIDUALS = 0x40,      // [k, channels] for each edge, one after another.
    WGNN_SHEAF_ATTENTION = 0x80,      // A wgnn_sheaf_attention for each edge.
    WGNN_SHEAF_ATTENTION_SUM = 0x100, // For each node, the sum of `weight` over the edges that leave it.
    WGNN_SHEAF_DECISIONS = 0x200,     // A wgnn_sheaf_decision for each token.
    WGNN_SHEAF_LANES = 0x400,         // One wgnn_sheaf_lanes.
    WGNN_SHEAF_LAPLACIAN = 0x800,     // This and the rest are products with the states, and are laid out like them.
    WGNN_SHEAF_GRADIENT = 0x1000,     // Half that of the energy: the Laplacian product with the biases.
    WGNN_SHEAF_NORMALIZED = 0x2000,   // D^-1/2 L D^-1/2, with the pseudo-inverse of the diagonal blocks D.
    WGNN_SHEAF_AUGMENTED = 0x4000,    // The same with D + I.
} wgnn_sheaf_field;

typedef struct wgnn_sheaf_attention {
    uint32_t edge, source, target;
    float score;     // -beta times the energy, masked or not.
    float attention; // The softmax over the edges that leave the source; 0 if masked.
    float weight;    // exp(score); 0 if masked.
    uint32_t reserved[2];
} wgnn_sheaf_attention;

typedef struct wgnn_sheaf_token {
    uint32_t token_id, node;
    uint32_t action_type; // This and the priority do not affect the decision.
    float priority;
} wgnn_sheaf_token;

typedef struct wgnn_sheaf_decision {
    uint32_t token_id;
    uint32_t lane; // How many thresholds the local energy reaches: 0 reflex, 1 retrieval, 2 heavy, 3 human.
    float local_energy, confidence;
    uint32_t escalation_reason; // 1: three or more high edges. 2: an edge above the last threshold. Otherwise 0.
    uint32_t high_edges;
    float max_edge_energy;
    uint32_t reserved;
} wgnn_sheaf_decision;

typedef struct wgnn_sheaf_lanes {
    uint32_t count[4];
    float energy[4];
} wgnn_sheaf_lanes;

// The number of elements in a field; 0 if there is no such field.
WGNN_API size_t wgnn_sheaf_count(const wgnn_sheaf *sheaf, wgnn_sheaf_field field);
// Replaces `count` elements from `first` on. The edges that they touch become dirty.
WGNN_API wgnn_status wgnn_sheaf_write(wgnn_sheaf *sheaf, wgnn_sheaf_field field, size_t first, const float *data,
                                      size_t count, wgnn_error *err);
// Computes whatever the field needs that is out of date, waits, and copies `count` elements from `first` on.
WGNN_API wgnn_status wgnn_sheaf_read(wgnn_sheaf *sheaf, wgnn_sheaf_field field, size_t first, void *data, size_t count,
                                     wgnn_error *err);
// Starts computing several fields, joined with |, in one submission, whether or not they are out of date. It returns at
// once, and the results stay on the device until they are read.
WGNN_API wgnn_status wgnn_sheaf_evaluate(wgnn_sheaf *sheaf, uint32_t fields, wgnn_error *err);

typedef struct wgnn_sheaf_change {
    float old_energy, new_energy; // The old one is that last computed; 0 if none was.
    uint32_t recomputed;          // Edges: the dirty ones, or all if more than 30% were dirty.
    uint32_t reserved;
} wgnn_sheaf_change;
// Brings the energies up to date, as a read would. The result has the same bits as a full evaluation.
WGNN_API wgnn_status wgnn_sheaf_update(wgnn_sheaf *sheaf, wgnn_sheaf_change *out, wgnn_error *err);

// Edges whose energy is above the threshold are masked. At first beta is 1 and the threshold is infinite.
WGNN_API wgnn_status wgnn_sheaf_set_attention(wgnn_sheaf *sheaf, float beta, float threshold, wgnn_error *err);
// Three increasing lane thresholds (NULL: 0.01, 0.1 and 1), and the energy above which an edge is high (NULL: the
// second threshold).
WGNN_API wgnn_status wgnn_sheaf_set_routing(wgnn_sheaf *sheaf, const float *thresholds, const float *high,
                                            wgnn_error *err);
WGNN_API wgnn_status wgnn_sheaf_set_tokens(wgnn_sheaf *sheaf, const wgnn_sheaf_token *tokens, size_t count,
                                           wgnn_error *err);

// The next four look at the edge energies. One that is not finite counts as larger than any that is.
typedef struct wgnn_sheaf_summary {
    float minimum, maximum, mean, deviation, median; // The deviation is the population's. All are 0 with no edges.
    uint32_t reserved[3];
} wgnn_sheaf_summary;
WGNN_API wgnn_status wgnn_sheaf_summarize(wgnn_sheaf *sheaf, wgnn_sheaf_summary *out, wgnn_error *err);
// Lists the first `capacity` edges above the threshold. *count is how many there are in all.
WGNN_API wgnn_status wgnn_sheaf_above(wgnn_sheaf *sheaf, float threshold, uint32_t *edges, size_t capacity,
                                      size_t *count, wgnn_error *err);
// Adds the energies up by each edge's label, which is below scope_count.
WGNN_API wgnn_status wgnn_sheaf_scope_sums(wgnn_sheaf *sheaf, const uint32_t *labels, float *sums, size_t scope_count,
                                           wgnn_error *err);

typedef struct wgnn_sheaf_rank {
    uint32_t edge, source, target;
    uint32_t rank;       // From 1.
    float energy, share; // The share of the total; 0 if that is 0.
} wgnn_sheaf_rank;
// The *count = min(k, edges) worst edges in descending order; of equal ones the lower index comes first.
WGNN_API wgnn_status wgnn_sheaf_top(wgnn_sheaf *sheaf, wgnn_sheaf_rank *out, size_t k, size_t *count, wgnn_error *err);

// Keeps (i, j) of each matrix where the energy is finite and below the threshold. Every output may be NULL.
typedef struct wgnn_sheaf_mask_desc {
    size_t struct_size;    // Set by WGNN_SHEAF_MASK_DESC.
    const float *energies; // [batch, rows, columns], or
    wgnn_sheaf *sheaf;     // this sheaf's edge energies, as [1, 1, edges].
    size_t batch, rows, columns;
    float threshold;
    uint32_t causal; // Keep only j <= i.

    uint32_t *bits;         // [batch, ceil(rows columns / 32)]: q = i columns + j is bit q % 32 of word q / 32.
    uint32_t *counts;       // [batch], even where that is more than the capacity.
    float *fractions;       // [batch]
    uint32_t *row_starts;   // [batch, rows + 1]; with the next two, CSR.
    size_t capacity;        // Of each matrix in the lists, which are row-major. What is left over is not written.
    uint32_t *kept_columns; // [batch, capacity]
    float *kept_energies;   // [batch, capacity]
    uint32_t *kept_pairs;   // [batch, capacity, 2]
} wgnn_sheaf_mask_desc;
#define WGNN_SHEAF_MASK_DESC(...) WGNN_DESC(wgnn_sheaf_mask_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_sheaf_mask(wgnn_device *dev, const wgnn_sheaf_mask_desc *desc, wgnn_error *err);

// The rest lower the energy by changing the states. `desc` and `out` may be NULL.
typedef struct wgnn_sheaf_solve_desc {
    size_t struct_size;    // Set by WGNN_SHEAF_SOLVE_DESC.
    const uint8_t *pinned; // For each node, whether it keeps its state. NULL: none does.
    // Diffusion stops when a step changes the energy by less than this, and extension when the gradient has shrunk by
    // this factor. 0: 1e-6. Negative: no such test.
    float tolerance;
    uint32_t max_iterations;    // 0: 100 for diffusion; for extension 10 for each unknown, from 1000 to 100000.
    float step;                 // Diffusion. 0: one over a bound on the largest eigenvalue, which is always safe.
    uint32_t no_preconditioner; // Extension. Slower, but of several minimisers it gives the one nearest the start.
    const uint8_t *trusted;     // Reweighting: for each edge, whether it keeps its weight. NULL: none does.
    float *final_weights;       // Reweighting: if not NULL, receives the weights of the last solve.
} wgnn_sheaf_solve_desc;
#define WGNN_SHEAF_SOLVE_DESC(...) WGNN_DESC(wgnn_sheaf_solve_desc, __VA_ARGS__)

typedef struct wgnn_sheaf_solution {
    uint32_t iterations; // In all the solves.
    uint32_t solves;
    uint32_t converged; // The last solve met the tolerance, or brought the gradient down to rounding noise.
    float energy;
    float residual; // Extension: the norm of the free nodes' gradient, recomputed, over its norm at the start.
    float step;     // Diffusion: the step taken.
    uint32_t reserved[2];
} wgnn_sheaf_solution;

// Repeats x -= step * gradient.
WGNN_API wgnn_status wgnn_sheaf_diffuse(wgnn_sheaf *sheaf, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                                        wgnn_error *err);
// Harmonic extension: minimises the energy over the nodes that are not pinned, by conjugate gradient.
WGNN_API wgnn_status wgnn_sheaf_extend(wgnn_sheaf *sheaf, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                                       wgnn_error *err);
// Extends again and again, lowering the weights of edges that stay above `ceiling`, the most energy expected of a good
// edge. The sheaf's own weights are put back at the end, so that the outliers then have the highest energies.
WGNN_API wgnn_status wgnn_sheaf_extend_robustly(wgnn_sheaf *sheaf, float ceiling, const wgnn_sheaf_solve_desc *desc,
                                                wgnn_sheaf_solution *out, wgnn_error *err);
// One round of that schedule, for a solver of your own. *mu is 0 before the first round. This sets the factor for each
// weight from the energies under the original weights, and *mu to 1 if the solve that follows is the last.
WGNN_API wgnn_status wgnn_sheaf_reweight(const float *energies, const uint8_t *trusted, size_t count, float ceiling,
                                         double *mu, float *factors, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
