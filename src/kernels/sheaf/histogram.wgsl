// One digit of a radix selection: counts, by their next eight bits, the keys that begin as `prefix` does.
#include kernels/sheaf/order
#input energies: f32
#output out: atomic<u32>
#shared bins: atomic<u32>[256]
#param count, prefix, shift: u32

fn run(group: u32, thread: u32) {
    atomicStore(&bins[thread], 0u);
    workgroupBarrier();
    for (var i: u32 = group * 256u + thread; i < p.count; i += group_count() * 256u) {
        let rest: u32 = key_of(energies[i]) >> p.shift;
        if (rest >> 8u == p.prefix) { atomicAdd(&bins[rest & 255u], 1u); }
    }
    workgroupBarrier();
    atomicAdd(&out[thread], atomicLoad(&bins[thread]));
}
