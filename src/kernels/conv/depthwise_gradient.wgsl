// Partial sums of the gradient of depthwise weights, into a sink of [parts, taps, C]. A thread has four channels of one
// tap over a share of the pixels of dy, so the threads of a workgroup read the same pixels at about the same time.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "dy"
#include kernels/tensor/sink
#param vectors: divisor
#param items, pixels, share, x_stride0, dy_stride0: u32
#for i in 0..3
    #param taps${i}, outputs${i}: divisor
    #param stride${i}, dilation${i}, pad${i}, x_size${i + 2}, x_stride${i + 2}: u32
#end

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_vectors(item);
    let lane: u32 = (item - row * p.vectors) * 4u;
    var part: u32 = row;
    #for back in 0..3
        #let i = 2 - back
        let reach${i}: u32 = (part - div_taps${i}(part) * p.taps${i}) * p.dilation${i} - p.pad${i};
        part = div_taps${i}(part);
    #end
    var sum: vec4f = vec4f(0.0);
    for (var pixel: u32 = part * p.share; pixel < min((part + 1u) * p.share, p.pixels); pixel++) {
        var image: u32 = pixel;
        var in_x: u32 = 0u;
        var in_dy: u32 = 0u;
        var inside: bool = true;
        #for back in 0..3
            #let i = 2 - back
            #param dy_stride${i + 2}: u32
            let position${i}: u32 = image - div_outputs${i}(image) * p.outputs${i};
            let place${i}: u32 = position${i} * p.stride${i} + reach${i};
            image = div_outputs${i}(image);
            inside = inside && place${i} < p.x_size${i + 2};
            in_x += place${i} * p.x_stride${i + 2};
            in_dy += position${i} * p.dy_stride${i + 2};
        #end
        let seen: vec4f = select(vec4f(0.0), x_load(image * p.x_stride0 + select(0u, in_x, inside), lane), inside);
        sum = fma(seen, dy_load(image * p.dy_stride0 + in_dy, lane), sum);
    }
    emit(row, lane, sum);
}
