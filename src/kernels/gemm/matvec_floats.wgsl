// The matrix-vector kernel's loop over the float weights NAME, of N columns. A step is one of their rows.
#include kernels/tensor/input NAME = NAME
#param ${NAME}_row: u32

fn ${NAME}_accumulate(column: u32, slice: u32, first_row: u32) {
    for (var first: u32 = slice; first < p.k; first += ${SLICES * IN_FLIGHT}u) {
        #for s in 0..IN_FLIGHT
            let k${s}: u32 = min(first + ${s * SLICES}u, p.k - 1u);
            let at${s}: u32 = k${s} * p.${NAME}_row;
            #if ${NAME}_MODE == "f16x8"
                let unit${s}: vec4u = ${NAME}_f16x8(at${s}, column);
            #else
                let low${s}: vec4f = ${NAME}_load(at${s}, column);
                let high${s}: vec4f = ${NAME}_load(at${s}, min(column + 4u, (${N} - 1u) / 4u * 4u));
            #end
            #if GAIN
                #param gain_stride0: u32
                let gain${s}: f32 = gain_get(k${s} * p.gain_stride0);
            #end
            #for r in 0..ROWS
                let x${s}_${r}: f32 = x_get(min(first_row + ${r}u, p.m - 1u) * p.x_stride0 + k${s} * p.x_stride1);
            #end
        #end
        #for s in 0..IN_FLIGHT
            // Selecting, where a branch would let a compiler put off the fetch until it is needed.
            let inside${s}: bool = first + ${s * SLICES}u < p.k;
            #if ${NAME}_MODE == "f16x8"
                let halves${s}: vec4u = select(vec4u(0u), unit${s}, inside${s});
                let w${s}_0: vec4f = vec4f(unpack2x16float(halves${s}.x), unpack2x16float(halves${s}.y));
                let w${s}_1: vec4f = vec4f(unpack2x16float(halves${s}.z), unpack2x16float(halves${s}.w));
            #else
                let w${s}_0: vec4f = select(vec4f(0.0), low${s}, inside${s});
                let w${s}_1: vec4f = select(vec4f(0.0), high${s}, inside${s});
            #end
            #for r in 0..ROWS
                let a${s}_${r}: f32 = select(0.0, x${s}_${r} * (SHRINK ${GAIN ? "* gain${s}" : ""}), inside${s});
                sum${r}_0 = fma(vec4f(a${s}_${r}), w${s}_0, sum${r}_0);
                sum${r}_1 = fma(vec4f(a${s}_${r}), w${s}_1, sum${r}_1);
                #if NORMALIZE
                    squares${r} += select(0.0, x${s}_${r} * x${s}_${r}, inside${s});
                #end
            #end
        #end
    }
}
