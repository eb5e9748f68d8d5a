// Fills a buffer with values from -1 to 1. Zeros would hide wrong indexing, and run faster than real data does.
#include kernels/tensor/output NAME = "x"
#param x_size0, seed: u32

fn run(group: u32, thread: u32) {
    let i: u32 = group * ${THREADS}u + thread;
    var bits: u32 = (i + p.seed) * 0x9e3779b9u;
    bits = (bits ^ (bits >> 15u)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
    if (i < p.x_size0) {
        x_set(i, f32(bits >> 8u) / 8388608.0 - 1.0);
    }
}
