#include "pose/pose_svg.h"
#include "output.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { SIDE = 760, MARGIN = 30, CAPTION = 30, LABELS = 10 }; // All in pixels but the last.

typedef struct canvas {
    FILE *file;
    const pose_graph *graph;
    double left, top, scale, width, height;
} canvas;

static double x_of(const canvas *c, uint32_t node) {
    return MARGIN + (c->graph->nodes[node].pose.position[0] - c->left) * c->scale;
}

static double y_of(const canvas *c, uint32_t node) {
    return MARGIN + (c->top - c->graph->nodes[node].pose.position[1]) * c->scale;
}

static void fit(canvas *c) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (size_t i = 0; i < 2 * c->graph->node_count; i++) {
        low[i % 2] = fmin(low[i % 2], c->graph->nodes[i / 2].pose.position[i % 2]);
        high[i % 2] = fmax(high[i % 2], c->graph->nodes[i / 2].pose.position[i % 2]);
    }
    c->top = high[1];
    c->scale = SIDE / fmax(fmax(high[0] - low[0], high[1] - low[1]), 1e-9);
    c->left = (low[0] + high[0] - SIDE / c->scale) / 2;
    c->width = SIDE + 2 * MARGIN; // Even for a narrow map, so that the caption fits.
    c->height = ceil((high[1] - low[1]) * c->scale) + 2 * MARGIN + CAPTION;
}

static void draw_edges(const canvas *c, bool odometry, const char *colour) {
    fprintf(c->file, "<path fill=\"none\" stroke=\"%s\" d=\"", colour);
    uint32_t pen = UINT32_MAX;
    for (const pose_edge *e = c->graph->edges; e < c->graph->edges + c->graph->edge_count; e++) {
        if (is_odometry(e) != odometry) continue;
        if (e->node[0] != pen) fprintf(c->file, "\nM%.1f %.1f", x_of(c, e->node[0]), y_of(c, e->node[0]));
        pen = e->node[1];
        fprintf(c->file, "L%.1f %.1f", x_of(c, pen), y_of(c, pen));
    }
    fputs("\"/>\n", c->file);
}

static void draw_worst(const canvas *c, const wgnn_sheaf_rank *rank) {
    const double x[] = {x_of(c, rank->source), x_of(c, rank->target)},
                 y[] = {y_of(c, rank->source), y_of(c, rank->target)};
    const int64_t *ids = c->graph->edges[rank->edge].id;
    fprintf(c->file, "<g class=\"worst\"><title>edge %" PRIu32 ", from %" PRId64 " to %" PRId64 ": energy %.6g</title>",
            rank->edge, ids[0], ids[1], rank->energy);
    fprintf(c->file, "<path stroke=\"#d1242f\" stroke-width=\"2\" d=\"M%.1f %.1fL%.1f %.1f\"/>", x[0], y[0], x[1],
            y[1]);
    for (int i = 0; i < 2; i++) fprintf(c->file, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"/>", x[i], y[i]);
    if (rank->rank <= LABELS)
        fprintf(c->file, "<text x=\"%.1f\" y=\"%.1f\">%" PRIu32 "</text>", x[0] + 6, y[0] - 6, rank->rank);
    fputs("</g>\n", c->file);
}

static void draw(const canvas *c, float energy, const wgnn_sheaf_rank *worst, size_t count) {
    fprintf(c->file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\" "
            "font-family=\"sans-serif\" font-size=\"14\" stroke-linejoin=\"round\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            c->width, c->height, c->width, c->height);
    draw_edges(c, false, "#79b8ff");
    draw_edges(c, true, "#444d56");
    fputs("<g fill=\"#d1242f\">\n", c->file);
    for (size_t i = count; i-- > 0;) draw_worst(c, &worst[i]);
    fprintf(c->file,
            "</g>\n<text x=\"%d\" y=\"%.0f\" fill=\"#444d56\">Energy %.6g. Grey: odometry. Blue: loop closures. "
            "Red: the worst %zu of %zu edges.</text>\n</svg>\n",
            MARGIN, c->height - CAPTION / 2.0, energy, count, c->graph->edge_count);
}

wgnn_status pose_svg_write(const char *path, const pose_graph *graph, float energy, const wgnn_sheaf_rank *worst,
                           size_t count, wgnn_error *err) {
    char *text = NULL;
    size_t size = 0;
    canvas c = {open_memstream(&text, &size), graph};
    if (!c.file) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    fit(&c);
    draw(&c, energy, worst, count);
    const bool failed = ferror(c.file);
    const wgnn_status st = fclose(c.file) || failed ? FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory")
                                                    : write_file(path, text, size, NULL, 0, err);
    free(text);
    return st;
}
