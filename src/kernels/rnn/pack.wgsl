// Lays one direction's recurrent weights out as [quad of columns][gate][unit], padded with zeros, so that neighbouring
// threads of either kernel read neighbouring vectors.
#include kernels/tensor/input NAME = "w"
#output packed: vec4f
#param units, gates: divisor
#param items, start, size, w_stride0, block0, block1, block2, block3: u32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let line: u32 = div_units(item);
    let unit: u32 = item - line * p.units;
    let quad: u32 = div_gates(line);
    let blocks: vec4u = vec4u(p.block0, p.block1, p.block2, p.block3);
    var v: vec4f = vec4f(0.0);
    if (unit < p.size && quad * 4u < p.size) {
        v = w_load((blocks[line - quad * p.gates] + unit) * p.w_stride0, quad * 4u);
    }
    packed[p.start + item] = v;
}
