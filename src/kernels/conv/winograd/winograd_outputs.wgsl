// Turns four channels of a tile's products into outputs in each thread.
#include kernels/conv/transform/tiles
#include kernels/conv/winograd/lines
#include kernels/tensor/sink
#input points: vec4f
#param point_stride, channels: u32

fn point_of(item: Item, down: u32, along: u32) -> vec4f {
    return points[place_in_point(item, 1u) + (down * ${SPAN1}u + along) * p.point_stride];
}

// With BY_ROWS the sink's columns run along the image, so the line's four pixels of four channels are transposed.
fn emit_line(item: Item, tile: Tile, down: u32, results: Line) {
    #for j in 0..TILE1
        #if BY_ROWS
            let wanted${j}: bool = item.vector * 4u + ${j}u < p.channels;
            let channel${j}: u32 = min(item.vector * 4u + ${j}u, p.channels - 1u);
            let plane${j}: u32 = (tile.image * p.channel_groups + item.channel_group) * p.channels + channel${j};
            let at${j}: vec2u = vec2u(plane${j} * p.outputs0 + down, tile.left);
            let result${j}: vec4f = vec4f(results.v0[${j}], results.v1[${j}], results.v2[${j}], results.v3[${j}]);
        #else
            let wanted${j}: bool = tile.left + ${j}u < p.outputs1;
            let along${j}: u32 = min(tile.left + ${j}u, p.outputs1 - 1u);
            let at${j}: vec2u = vec2u(pixel_row(item, tile.image, down, along${j}), item.vector * 4u);
            let result${j}: vec4f = results.v${j};
        #end
        let finished${j}: vec4f = finish(at${j}.x, at${j}.y, result${j});
    #end
    #for j in 0..TILE1
        if (wanted${j}) { store(at${j}.x, at${j}.y, finished${j}); }
    #end
}

fn run(group: u32, thread: u32) {
    let item: Item = item_of(group * ${THREADS}u + thread);
    if (!item.wanted) { return; }
    let tile: Tile = tile_of(item);
    #let HEIGHT = SPAN0, WIDTH = SPAN1
    #include kernels/conv/winograd/block KIND = "outputs", READ = "point_of(item, "
    // The rows move up through a loop, so that the epilogue is compiled for only one of them.
    for (var down: u32 = tile.top; down < min(tile.top + ${TILE0}u, p.outputs0); down++) {
        emit_line(item, tile, down, row0);
        #for i in 1..TILE0
            row${i - 1} = row${i};
        #end
    }
}
