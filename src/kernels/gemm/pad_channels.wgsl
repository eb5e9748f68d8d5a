// Copies an image of up to three channels into one with four, of which the others are zero. A thread has EACH pixels.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "y"
#param pixels: u32

fn fetch(pixel: u32) -> vec4f {
    var rest: u32 = pixel;
    var at: u32 = 0u;
    #for step in 1..AXES - 1
        #let axis = AXES - step
        #param x_size${axis}: divisor
        #param x_stride${axis}: u32
        at += (rest - div_x_size${axis}(rest) * p.x_size${axis}) * p.x_stride${axis};
        rest = div_x_size${axis}(rest);
    #end
    return x_load(at, 0u);
}

fn run(group: u32, thread: u32) {
    #for i in 0..EACH
        let pixel${i}: u32 = (group * ${EACH}u + ${i}u) * ${THREADS}u + thread;
        let v${i}: vec4f = fetch(min(pixel${i}, p.pixels - 1u));
    #end
    #for i in 0..EACH
        if (pixel${i} < p.pixels) { y_store(4u * pixel${i}, 0u, v${i}); }
    #end
}
