// Transforms four channels of a tile's patch in each thread.
#include kernels/conv/transform/samples
#include kernels/conv/winograd/lines
#output points: vec4f
#param point_stride: u32

fn run(group: u32, thread: u32) {
    let item: Item = item_of(group * ${THREADS}u + thread);
    if (!item.wanted) { return; }
    let tile: Tile = tile_of(item);
    #let HEIGHT = SPAN0, WIDTH = SPAN1
    #include kernels/conv/winograd/block KIND = "inputs", READ = "sample_of(item, tile, "
    report_extremes();
}
