// Copies an image of up to three channels into one with four, of which the others are zero. A thread has a pixel.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "y"
#param pixels: u32

fn run(group: u32, thread: u32) {
    let pixel: u32 = group * ${THREADS}u + thread;
    if (pixel >= p.pixels) { return; }
    var rest: u32 = pixel;
    var at: u32 = 0u;
    #for step in 1..AXES - 1
        #let axis = AXES - step
        #param x_size${axis}: divisor
        #param x_stride${axis}: u32
        at += (rest - div_x_size${axis}(rest) * p.x_size${axis}) * p.x_stride${axis};
        rest = div_x_size${axis}(rest);
    #end
    y_store(4u * pixel, 0u, x_load(at, 0u));
}
