// The sink that wgnn_launch_sink bound. A column is a multiple of 4, and rows and columns have to be in range.
//   finish(row, column, result) runs the epilogue, and only loads; store(row, column, finished) only stores.
//   emit does both. To keep several loads in flight, call finish a few times and then store.
#include kernels/tensor/functions
#include kernels/tensor/output NAME = "out"
#let FINISHED = out_TYPE == "i64" ? "Longs" : out_TYPE == "i32" ? "vec4i" : "vec4f"

struct Place {
    #for axis in 0..ROW_AXES
        i${axis}: u32,
    #end
}

fn place_of(row: u32) -> Place {
    var at: Place = Place(row
        #for axis in 1..ROW_AXES
            , 0u
        #end
    );
    #for step in 1..ROW_AXES
        #let axis = ROW_AXES - step
        at.i${axis} = at.i0;
        at.i0 = div_out_size${axis}(at.i0);
        at.i${axis} -= at.i0 * p.out_size${axis};
    #end
    return at;
}

#for axis in 0..ROW_AXES
    #param out_stride${axis}: u32
    #if axis > 0
        #param out_size${axis}: divisor
    #end
#end
fn out_offset(at: Place) -> u32 {
    return 0u
        #for axis in 0..ROW_AXES
            + at.i${axis} * p.out_stride${axis}
        #end
    ;
}

#for i in 0..OPERANDS
    #if e${i}_IN_PLACE
        fn e${i}_read(at: Place, column: u32) -> ${FINISHED} { return out_load(out_offset(at), column); }
    #else
        #include kernels/tensor/input NAME = "e${i}"
        fn e${i}_read(at: Place, column: u32) -> ${e${i}_TYPE == "i64" ? "Longs" : e${i}_TYPE == "i32" ? "vec4i" : "vec4f"} {
            return e${i}_load(0u
                #for axis in 0..ROW_AXES
                    #if e${i}_USES${axis}
                        #param e${i}_stride${axis}: u32
                        + at.i${axis} * p.e${i}_stride${axis}
                    #end
                #end
                , column);
        }
    #end
#end

fn finish(row: u32, column: u32, t0: vec4f) -> ${FINISHED} {
    let at: Place = place_of(row);
    #for i in 1..TERMS
        #let TYPE = T${i}_TYPE
        #let FOUR = TYPE == "i64" ? "Longs" : TYPE == "i32" ? "vec4i" : "vec4f"
        #if T${i}
            let t${i}: ${FOUR} = ${T${i}};
        #elif TYPE == "i64"
            #param k${i}, k${i}_high: u32
            let t${i}: Longs = Longs(vec4u(p.k${i}), vec4u(p.k${i}_high));
        #else
            #param k${i}: ${TYPE}
            let t${i}: ${FOUR} = ${FOUR}(p.k${i});
        #end
    #end
    return t${TERMS - 1};
}

fn store(row: u32, column: u32, finished: ${FINISHED}) { out_store(out_offset(place_of(row)), column, finished); }

// Two neighbouring vectors, from a multiple of 8. The second is left out unless it starts before the column `end`.
fn store_pair(row: u32, column: u32, end: u32, low: ${FINISHED}, high: ${FINISHED}) {
    #if out_MODE == "f16x8" || out_MODE == "i8x8"
        out_store_pair(out_offset(place_of(row)), column, low, high);
    #else
        store(row, column, low);
        if (column + 4u < end) { store(row, column + 4u, high); }
    #end
}

fn emit(row: u32, column: u32, result: vec4f) { store(row, column, finish(row, column, result)); }
