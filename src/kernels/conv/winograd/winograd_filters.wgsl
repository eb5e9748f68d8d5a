// Transforms four filters at one input channel in each thread.
#include kernels/conv/transform/taps
#include kernels/conv/winograd/lines
#output points: vec4f
#param point_stride: u32

fn run(group: u32, thread: u32) {
    let item: Item = item_of(group * ${THREADS}u + thread);
    if (!item.wanted) { return; }
    #let HEIGHT = min(SPAN0, 3), WIDTH = min(SPAN1, 3)
    #include kernels/conv/winograd/block KIND = "filters", READ = "tap_of(item, "
}
