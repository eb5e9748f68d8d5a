// Finds the largest difference between two buffers, and the largest finite value in the first. As integers, the bits of
// floats that are not negative have the same order. Where only one of the two is finite, the difference is infinite.
#include kernels/tensor/input NAME = "want"
#include kernels/tensor/input NAME = "got"
#output largest: atomic<u32>
#param want_size0: u32

fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }

fn run(group: u32, thread: u32) {
    var difference: f32 = 0.0;
    var value: f32 = 0.0;
    for (var i: u32 = group * ${THREADS}u + thread; i < p.want_size0; i += group_count() * ${THREADS}u) {
        if (is_finite(want_get(i)) && is_finite(got_get(i))) {
            difference = max(difference, abs(want_get(i) - got_get(i)));
            value = max(value, abs(want_get(i)));
        } else if (is_finite(want_get(i)) || is_finite(got_get(i))) {
            atomicMax(&largest[0], 0x7f800000u);
        }
    }
    atomicMax(&largest[0], bitcast<u32>(difference));
    atomicMax(&largest[1], bitcast<u32>(value));
}
