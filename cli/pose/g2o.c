#include "pose/g2o.h"
#include "formats/text.h"
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_FIELDS = 31 };

typedef struct record_kind {
    const char *tag;
    int dimension, ids, numbers;
} record_kind;

static const record_kind kinds[] = {
    {"VERTEX_SE2", 2, 1, 3},
    {"EDGE_SE2", 2, 2, 3 + 6},
    {"VERTEX_SE3:QUAT", 3, 1, 7},
    {"EDGE_SE3:QUAT", 3, 2, 7 + 21},
};

typedef struct reader {
    pose_graph *graph;
    size_t line, node_room, edge_room;
} reader;

static wgnn_status read_id(const char *text, int64_t *id, wgnn_error *err) {
    char *end;
    errno = 0;
    *id = strtoll(text, &end, 10);
    return *end || errno ? FAIL(err, WGNN_INVALID, "'%.40s' is not an id, which is a whole number", text) : WGNN_OK;
}

static wgnn_status read_real(const char *text, double *value, wgnn_error *err) {
    char *end;
    *value = strtod(text, &end);
    if (!*end && fabs(*value) <= FLT_MAX && !strpbrk(text, "xX")) return WGNN_OK;
    return FAIL(err, WGNN_INVALID, "'%.40s' is not a finite number%s", text,
                *end == ',' ? "; decimals take a point, and spaces separate the fields" : "");
}

static wgnn_status read_pose(const double *v, int dimension, pose *out, wgnn_error *err) {
    if (dimension == 3 && v[3] == 0 && v[4] == 0 && v[5] == 0 && v[6] == 0)
        return FAIL(err, WGNN_INVALID, "the quaternion is zero");
    *out = dimension == 2 ? (pose){rotation_about_z(v[2]), {v[0], v[1], 0}}
                          : (pose){rotation_of_quaternion(v + 3), {v[0], v[1], v[2]}};
    return WGNN_OK;
}

// size over the trace of the inverse, for a diagonal block of a symmetric matrix whose upper triangle is given row by
// row. 0 unless the block is positive definite.
static double precision_of(const double *upper, int side, int first, int size) {
    matrix3 m = rotation_about_z(0);
    for (int i = 0; i < size; i++)
        for (int j = i, row = first + i; j < size; j++)
            m.at[i][j] = m.at[j][i] = upper[row * side - row * (row - 1) / 2 + j - i];
    double minors[3], determinant = 0, sum = 0;
    for (int i = 0; i < 3; i++) {
        const int j = (i + 1) % 3, k = (i + 2) % 3;
        minors[i] = m.at[j][j] * m.at[k][k] - m.at[j][k] * m.at[j][k];
        determinant += m.at[0][i] * (m.at[1][j] * m.at[2][k] - m.at[1][k] * m.at[2][j]);
        if (i < size) sum += minors[i];
    }
    return m.at[0][0] > 0 && minors[2] > 0 && determinant > 0 ? size * determinant / sum : 0;
}

// Makes room for one more item. NULL if there is none, and the list is then as it was.
static void *grown(void *list, size_t count, size_t *room, size_t size) {
    if (count < *room) return list;
    *room = 2 * count + 256;
    return realloc(list, *room * size);
}

static wgnn_status add_node(reader *r, pose_node node, wgnn_error *err) {
    pose_node *nodes = grown(r->graph->nodes, r->graph->node_count, &r->node_room, sizeof node);
    if (!nodes) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    r->graph->nodes = nodes;
    nodes[r->graph->node_count++] = node;
    return WGNN_OK;
}

static wgnn_status add_edge(reader *r, const int64_t *ids, const pose *measured, const double *information,
                            wgnn_error *err) {
    const int p = r->graph->dimension, turns = p == 2 ? 1 : 3;
    const pose_edge edge = {.id = {ids[0], ids[1]},
                            .measured = *measured,
                            .rotation_precision = precision_of(information, p + turns, p, turns) / (p - 1),
                            .position_precision = precision_of(information, p + turns, 0, p)};
    if (!(edge.rotation_precision > 0 && edge.position_precision > 0))
        return FAIL(err, WGNN_INVALID, "the information matrix is not positive definite");
    pose_edge *edges = grown(r->graph->edges, r->graph->edge_count, &r->edge_room, sizeof edge);
    if (!edges) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    r->graph->edges = edges;
    edges[r->graph->edge_count++] = edge;
    return WGNN_OK;
}

static wgnn_status read_record(reader *r, char **fields, int count, wgnn_error *err) {
    const record_kind *kind = kinds;
    while (kind < kinds + COUNT(kinds) && strcasecmp(kind->tag, fields[0]) != 0) kind++;
    if (kind == kinds + COUNT(kinds))
        return FAIL(err, WGNN_INVALID, "'%.40s' is not VERTEX_SE2, EDGE_SE2, VERTEX_SE3:QUAT, EDGE_SE3:QUAT or FIX",
                    fields[0]);
    if (count - 1 != kind->ids + kind->numbers)
        return FAIL(err, WGNN_INVALID, "%s takes %d values, but there are %d", kind->tag, kind->ids + kind->numbers,
                    count - 1);
    if (r->graph->dimension && r->graph->dimension != kind->dimension)
        return FAIL(err, WGNN_INVALID, "%s follows records in %d dimensions", kind->tag, r->graph->dimension);
    r->graph->dimension = kind->dimension;
    int64_t ids[2] = {0};
    double numbers[MOST_FIELDS] = {0};
    pose place;
    for (int i = 1; i < count; i++)
        TRY(i <= kind->ids ? read_id(fields[i], &ids[i - 1], err)
                           : read_real(fields[i], &numbers[i - 1 - kind->ids], err));
    TRY(read_pose(numbers, kind->dimension, &place, err));
    if (kind->ids == 1) return add_node(r, (pose_node){ids[0], r->line, place}, err);
    return add_edge(r, ids, &place, numbers + (kind->dimension == 2 ? 3 : 7), err);
}

static wgnn_status read_line(reader *r, char *line, wgnn_error *err) {
    static const char blanks[] = " \t\v\f";
    char *fields[MOST_FIELDS], *rest = NULL;
    int count = 0;
    line[strcspn(line, "#")] = 0;
    for (char *field = strtok_r(line, blanks, &rest); field; field = strtok_r(NULL, blanks, &rest), count++) {
        if (count < MOST_FIELDS) fields[count] = field;
        // Which vertices are fixed makes no difference to an energy.
        if (count && !strcasecmp(fields[0], "FIX")) TRY(read_id(field, &(int64_t){0}, err));
    }
    return !count || !strcasecmp(fields[0], "FIX") ? WGNN_OK : read_record(r, fields, count, err);
}

static wgnn_status read_lines(reader *r, char *text, wgnn_error *err) {
    for (char *line; (line = text_next_line(&text));) {
        r->line++;
        TRY(read_line(r, line, err));
    }
    return WGNN_OK;
}

static int by_id(const void *a, const void *b) {
    const int64_t x = ((const pose_node *)a)->id, y = ((const pose_node *)b)->id;
    return (x > y) - (x < y);
}

static bool same_pose(const pose *a, const pose *b) {
    bool same = true;
    for (int i = 0; i < 9; i++)
        same &=
            a->rotation.at[i / 3][i % 3] == b->rotation.at[i / 3][i % 3] && a->position[i / 3] == b->position[i / 3];
    return same;
}

static wgnn_status sort_nodes(reader *r, wgnn_error *err) {
    pose_graph *g = r->graph;
    size_t kept = 0;
    if (g->node_count) qsort(g->nodes, g->node_count, sizeof *g->nodes, by_id);
    for (const pose_node *node = g->nodes; node && node < g->nodes + g->node_count; node++) {
        const pose_node *last = kept ? &g->nodes[kept - 1] : NULL;
        if (!last || last->id != node->id) {
            g->nodes[kept++] = *node;
        } else if (!same_pose(&last->pose, &node->pose)) {
            r->line = last->line > node->line ? last->line : node->line;
            return FAIL(err, WGNN_INVALID, "vertex %" PRId64 " has another pose on line %zu", node->id,
                        last->line + node->line - r->line);
        }
    }
    g->node_count = kept;
    return WGNN_OK;
}

static const pose_node *find_node(const pose_graph *g, size_t count, int64_t id) {
    return count ? bsearch(&(pose_node){id}, g->nodes, count, sizeof *g->nodes, by_id) : NULL;
}

// Adds the nodes that only edges name, and numbers the ends of the edges.
static wgnn_status connect(reader *r, wgnn_error *err) {
    pose_graph *g = r->graph;
    TRY(sort_nodes(r, err));
    const size_t vertices = g->node_count;
    for (size_t i = 0; i < 2 * g->edge_count; i++)
        if (!find_node(g, vertices, g->edges[i / 2].id[i % 2]))
            TRY(add_node(r, (pose_node){g->edges[i / 2].id[i % 2]}, err));
    TRY(sort_nodes(r, err));
    for (size_t i = 0; i < 2 * g->edge_count; i++)
        g->edges[i / 2].node[i % 2] = (uint32_t)(find_node(g, g->node_count, g->edges[i / 2].id[i % 2]) - g->nodes);
    return WGNN_OK;
}

wgnn_status g2o_read(const char *path, pose_graph *out, wgnn_error *err) {
    *out = (pose_graph){0};
    char *text;
    TRY(text_read(path, &text, err));
    reader r = {out};
    wgnn_error cause = {0};
    wgnn_status st = read_lines(&r, text, &cause);
    free(text);
    if (!st) st = connect(&r, &cause);
    if (st) return FAIL(err, st, "'%s', line %zu: %s", path, r.line, cause.message);
    return out->node_count ? WGNN_OK : FAIL(err, WGNN_INVALID, "'%s' has no vertices and no edges", path);
}

void pose_graph_free(pose_graph *graph) {
    free(graph->nodes);
    free(graph->edges);
}
