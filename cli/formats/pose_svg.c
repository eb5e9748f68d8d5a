#include "formats/pose_svg.h"
#include "output.h"
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

enum { SIDE = 760, MARGIN = 30, CAPTION = 30 }; // In pixels.
enum { NUMBERED_EDGES = 10 };

typedef struct canvas {
    char *text;
    size_t size, room;
    bool failed;
    const wgnn_pose_graph *graph;
    double left, top, scale, width, height;
} canvas;

typedef struct point {
    double x, y;
} point;

static PRINTF_LIKE(2) void add(canvas *c, const char *format, ...) {
    enum { LONGEST = 4096 }; // Of one piece, even with numbers of 300 digits.
    if (!c->failed && c->room - c->size < LONGEST) {
        char *grown = realloc(c->text, c->room = 2 * c->room + LONGEST);
        if (grown) c->text = grown;
        c->failed = !grown;
    }
    if (c->failed) return;
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(c->text + c->size, LONGEST, format, arguments);
    va_end(arguments);
    c->failed = length < 0 || length >= LONGEST;
    c->size += (size_t)length;
}

static point place_of(const canvas *c, uint32_t node) {
    const double *position = wgnn_pose_graph_node(c->graph, node)->position;
    return (point){.x = MARGIN + (position[0] - c->left) * c->scale, .y = MARGIN + (c->top - position[1]) * c->scale};
}

static void fit(canvas *c) {
    point low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    const wgnn_pose_node *node;
    for (size_t v = 0; (node = wgnn_pose_graph_node(c->graph, v)); v++) {
        low = (point){fmin(low.x, node->position[0]), fmin(low.y, node->position[1])};
        high = (point){fmax(high.x, node->position[0]), fmax(high.y, node->position[1])};
    }
    c->top = high.y;
    c->scale = SIDE / fmax(fmax(high.x - low.x, high.y - low.y), 1e-9);
    c->left = (low.x + high.x - SIDE / c->scale) / 2;
    c->width = SIDE + 2 * MARGIN; // Even for a narrow map, so that the caption fits.
    c->height = ceil((high.y - low.y) * c->scale) + 2 * MARGIN + CAPTION;
}

static void draw_edges(canvas *c, wgnn_pose_edge_kind kind, const char *colour) {
    add(c, "<path fill=\"none\" stroke=\"%s\" d=\"", colour);
    uint32_t pen = UINT32_MAX;
    const wgnn_pose_edge *e;
    for (size_t i = 0; (e = wgnn_pose_graph_edge(c->graph, i)); i++) {
        if (e->kind != kind) continue;
        const point from = place_of(c, e->source), to = place_of(c, e->target);
        if (e->source != pen) add(c, "\nM%.1f %.1f", from.x, from.y);
        add(c, "L%.1f %.1f", to.x, to.y);
        pen = e->target;
    }
    add(c, "\"/>\n");
}

static void draw_landmarks(canvas *c) {
    const wgnn_pose_summary *summary = wgnn_pose_graph_summary(c->graph);
    for (uint32_t v = summary->node_count - summary->landmark_count; v < summary->node_count; v++) {
        const point at = place_of(c, v);
        add(c, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2\" fill=\"#1a7f37\"/>\n", at.x, at.y);
    }
}

static void draw_worst(canvas *c, const wgnn_pose_edge *e, size_t rank) {
    const uint32_t source = e->kind == WGNN_POSE_PRIOR ? e->target : e->source;
    const point ends[] = {place_of(c, source), place_of(c, e->target)};
    add(c, "<g class=\"worst\"><title>edge %" PRIu32 ", from %" PRId64 " to %" PRId64 ": chi2 %.6g</title>", e->index,
        wgnn_pose_graph_node(c->graph, source)->id, wgnn_pose_graph_node(c->graph, e->target)->id, e->chi2);
    add(c, "<path stroke=\"#d1242f\" stroke-width=\"2\" d=\"M%.1f %.1fL%.1f %.1f\"/>", ends[0].x, ends[0].y, ends[1].x,
        ends[1].y);
    for (int i = 0; i < 2; i++) add(c, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"/>", ends[i].x, ends[i].y);
    if (rank < NUMBERED_EDGES) add(c, "<text x=\"%.1f\" y=\"%.1f\">%zu</text>", ends[0].x + 6, ends[0].y - 6, rank + 1);
    add(c, "</g>\n");
}

static void draw(canvas *c, size_t worst) {
    const wgnn_pose_summary *summary = wgnn_pose_graph_summary(c->graph);
    add(c,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\" "
        "font-family=\"sans-serif\" font-size=\"14\" stroke-linejoin=\"round\">\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
        c->width, c->height, c->width, c->height);
    if (summary->landmark_count) draw_edges(c, WGNN_POSE_LANDMARK, "#d2f4d9");
    draw_edges(c, WGNN_POSE_LOOP_CLOSURE, "#79b8ff");
    draw_edges(c, WGNN_POSE_ODOMETRY, "#444d56");
    draw_landmarks(c);
    add(c, "<g fill=\"#d1242f\">\n");
    for (size_t rank = worst; rank-- > 0;) draw_worst(c, wgnn_pose_graph_worst(c->graph, rank), rank);
    add(c,
        "</g>\n<text x=\"%d\" y=\"%.0f\" fill=\"#444d56\">&#967;&#178; %.6g. Grey: odometry. Blue: loop closures. %s"
        "Red: the worst %zu of %" PRIu32 " edges.</text>\n</svg>\n",
        MARGIN, c->height - CAPTION / 2.0, summary->chi2, summary->landmark_count ? "Green: landmarks. " : "", worst,
        summary->edge_count);
}

wgnn_status pose_svg_write(const char *path, const wgnn_pose_graph *graph, size_t worst, wgnn_error *err) {
    canvas c = {.graph = graph};
    fit(&c);
    draw(&c, worst);
    const wgnn_status st =
        c.failed ? FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory") : write_file(path, c.text, c.size, NULL, 0, err);
    free(c.text);
    return st;
}
