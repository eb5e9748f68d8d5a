// The matrix-vector kernel; matvec.c says how it divides the work. A thread sums ROWS rows times the 8 columns of one
// panel over its slice of K. With a GATE, half of the workgroup has the first matrix and half the second.
// An RMS norm scales a whole row, so it is applied to the sums, from squares that are added up along the way.
#include kernels/tensor/input NAME = "x"
#if GAIN
    #include kernels/tensor/input NAME = "gain"
#end
#include kernels/tensor/sink
#param bands: divisor
#param m, k, x_stride0, x_stride1: u32
#param epsilon: f32
// A row that is yet to be normalised may be as large as f32 allows, so it enters the sums scaled by 2^-20.
const SHRINK: f32 = ${NORMALIZE ? "0.00000095367431640625" : "1.0"};

#for r in 0..ROWS
    var<private> sum${r}_0: vec4f = vec4f(0.0);
    var<private> sum${r}_1: vec4f = vec4f(0.0);
    var<private> squares${r}: f32 = 0.0;
#end

#for i in 0..MATRICES
    #param n${i}, first_strip${i}, first_column${i}: u32
    #include kernels/gemm/${PACKED ? "matvec_packed" : "matvec_floats"} NAME = "w${i}", N = "p.n${i}"
#end

// `partial` has a line for each slice: the workgroup's QUADS of columns, and then the squares.
#let QUADS = PANELS * (GATE ? 4 : 2), PITCH = QUADS + 1
// Many lines are first added up into FEW, by as many threads as can share that.
#let FEW = SLICES <= 8 ? SLICES : SLICES >= 256 ? 16 : SLICES >= 64 ? 8 : 4
#shared partial: vec4f[${SLICES * PITCH}]

fn add_lines(first: u32, pitch: u32, count: u32) -> vec4f {
    var total: vec4f = partial[first];
    for (var i: u32 = 1u; i < count; i++) {
        total += partial[first + i * pitch];
    }
    return total;
}

fn total_of(quad: u32) -> vec4f { return add_lines(quad, ${PITCH}u, ${FEW}u); }

// What turns a row's sums into those of its RMS norm. Where the squares have overflowed, which is rare, each of the few
// threads that need this adds them up again, scaled by 2^-80.
fn norm_factor(row: u32, squares: vec4f) -> vec4f {
    if (all(is_finite(squares))) {
        return inverseSqrt(squares / f32(p.k) + p.epsilon) / SHRINK;
    }
    let down: f32 = bitcast<f32>(47u << 23u);
    var again: vec4f = vec4f(0.0);
    for (var k: u32 = 0u; k < p.k; k++) {
        let v: vec4f = opaque(vec4f(x_get(row * p.x_stride0 + k * p.x_stride1) * down));
        again += v * v;
    }
    return keep_nan(again, opaque(inverseSqrt(again / f32(p.k))) * (down / SHRINK));
}

fn run(group: u32, thread: u32) {
    let side: u32 = thread / ${PANELS * SLICES}u;
    // Neighbouring threads read neighbouring memory: along K in a packed panel, and across the panels of floats.
    let panel: u32 = thread / ${PACKED ? SLICES : 1}u % ${PANELS}u;
    let slice: u32 = thread / ${PACKED ? 1 : PANELS}u % ${SLICES}u;
    // The workgroups that read the same weights run at the same time.
    let strip: u32 = div_bands(group);
    let first_row: u32 = (group - strip * p.bands) * ${ROWS}u;

    var first: u32 = 0u; // The strip's first column in the output, and the end of its matrix there.
    var end: u32 = 0u;
    #for back in 1..MATRICES + 1
        #let i = MATRICES - back
        ${back > 1 ? "else" : ""} ${i == 0 ? "" : GATE ? "if (side == 1u)" : "if (strip >= p.first_strip${i})"} {
            let column: u32 = (strip - p.first_strip${i}) * ${PANELS * 8}u;
            first = p.first_column${i} + column;
            end = p.first_column${i} + p.n${i};
            w${i}_accumulate(min(column + panel * 8u, (p.n${i} - 1u) / 8u * 8u), slice, first_row);
        }
    #end

    #for r in 0..ROWS
        #if r > 0
            workgroupBarrier();
        #end
        partial[slice * ${PITCH}u + (side * ${PANELS}u + panel) * 2u] = sum${r}_0;
        partial[slice * ${PITCH}u + (side * ${PANELS}u + panel) * 2u + 1u] = sum${r}_1;
        if (side + panel == 0u) {
            partial[slice * ${PITCH}u + ${QUADS}u] = vec4f(squares${r});
        }
        workgroupBarrier();
        #if FEW < SLICES
            for (var cell: u32 = thread; cell < ${FEW * PITCH}u; cell += ${THREADS}u) {
                partial[cell] = add_lines(cell, ${FEW * PITCH}u, ${SLICES / FEW}u);
            }
            workgroupBarrier();
        #end
        if (thread < ${PANELS * 2}u && first + thread * 4u < end && first_row + ${r}u < p.m) {
            #if NORMALIZE
                let scale: vec4f = norm_factor(first_row + ${r}u, total_of(${QUADS}u));
            #else
                let scale: vec4f = vec4f(1.0);
            #end
            #if GATE
                let result: vec4f = ${GATE}_f32(total_of(thread) * scale) * (total_of(thread + ${PANELS * 2}u) * scale);
            #else
                let result: vec4f = total_of(thread) * scale;
            #end
            emit(first_row + ${r}u, first + thread * 4u, result);
        }
    #end
}
