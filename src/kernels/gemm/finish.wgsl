// The sink of a GEMM, whose sums are of the type SUM: vec4f, or vec4i where they have to be exact.
// An I32 output takes exact sums as they are. Any other takes them rounded once to f32, through its epilogue.
#include kernels/tensor/sink

#if out_TYPE == "i32"
    fn finish_sum(row: u32, column: u32, sum: vec4i) -> vec4i { return sum; }
#else
    fn finish_sum(row: u32, column: u32, sum: ${SUM}) -> vec4f { return finish(row, column, vec4f(sum)); }
#end
