// For kernels along the middle one of three axes, from x to out: calls work(outer, middle, inner) in each thread.
#include kernels/tensor/functions
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "out"
#param along, inner: divisor
#param items, length: u32

#for i in 0..2
    #let NAME = i ? "out" : "x"
    #param ${NAME}_stride0, ${NAME}_stride1, ${NAME}_stride2: u32
    fn ${NAME}_at(a: u32, b: u32, c: u32) -> u32 {
        return a * p.${NAME}_stride0 + b * p.${NAME}_stride1 + c * p.${NAME}_stride2;
    }
#end

// The functions of an expression work on four lanes. These go from one to four and back.
fn four_f32(v: f32) -> vec4f { return vec4f(v); }
fn four_i32(v: i32) -> vec4i { return vec4i(v); }
fn four_i64(v: vec2u) -> Longs { return gather_i64(v, v, v, v); }
fn one_f32(v: vec4f) -> f32 { return v.x; }
fn one_i32(v: vec4i) -> i32 { return v.x; }
fn one_i64(v: Longs) -> vec2u { return vec2u(v.low.x, v.high.x); }

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    let rest: u32 = div_inner(item);
    let outer: u32 = div_along(rest);
    if (item < p.items) { work(outer, rest - outer * p.along, item - rest * p.inner); }
}
