// The matrix-vector kernel's loop over the packed weights NAME. A step is eight of their rows, which share a scale.
#include kernels/quantized/packed NAME = NAME
#let UNITS = ${NAME}_BITS / 2, QUADS_PER_WORD = 8 / ${NAME}_BITS

fn ${NAME}_accumulate(column: u32, slice: u32, first_row: u32) {
    let panel: u32 = ${NAME}_panel(column);
    for (var first: u32 = slice * 8u; first < p.k; first += ${SLICES * IN_FLIGHT * 8}u) {
        #for s in 0..IN_FLIGHT
            let k${s}: u32 = min(first + ${s * SLICES * 8}u, (p.k - 1u) / 8u * 8u);
            #for u in 0..UNITS
                let unit${s}_${u}: vec4u = ${NAME}[panel + k${s} / 8u * ${UNITS}u + ${u}u];
            #end
            #for h in 0..2
                let stored${s}_${h}: StoredFactors = ${NAME}_fetch_factors(panel, k${s}, ${h}u);
                let inside${s}_${h}: bool = first + ${s * SLICES * 8 + h * 4}u < p.k;
                let lane${s}_${h}: u32 = select(0u, k${s} + ${h * 4}u, inside${s}_${h});
                #for r in 0..ROWS
                    let x${s}_${h}_${r}: vec4f = x_load(min(first_row + ${r}u, p.m - 1u) * p.x_stride0, lane${s}_${h});
                #end
                #if GAIN
                    let gain${s}_${h}: vec4f = gain_load(0u, lane${s}_${h});
                #end
            #end
        #end
        #for s in 0..IN_FLIGHT
            #for h in 0..2
                #for r in 0..ROWS
                    let a${s}_${h}_${r}: vec4f =
                        select(vec4f(0.0), x${s}_${h}_${r} * (SHRINK ${GAIN ? "* gain${s}_${h}" : ""}), inside${s}_${h});
                    #if NORMALIZE
                        squares${r} += select(0.0, dot(x${s}_${h}_${r}, x${s}_${h}_${r}), inside${s}_${h});
                    #end
                #end
            #end
            #for quad in 0..2
                {
                    let factors: Factors = ${NAME}_factors(stored${s}_${quad}, ${quad}u);
                    #for r in 0..ROWS
                        var part${r}: vec4f = vec4f(0.0);
                    #end
                    #for d in 0..8
                        #let WORD = (d * 2 + quad) / QUADS_PER_WORD
                        let w${d}: vec4f = ${NAME}_centred(unit${s}_${WORD / 4}[${WORD % 4}], ${d}u, ${quad}u, factors.zero);
                        #for r in 0..ROWS
                            part${r} = fma(vec4f(a${s}_${d / 4}_${r}[${d % 4}]), w${d}, part${r});
                        #end
                    #end
                    #for r in 0..ROWS
                        sum${r}_${quad} = fma(part${r}, factors.scale, sum${r}_${quad});
                    #end
                }
            #end
        #end
    }
}
