// Moves WIDTH features, one or four, of [batch, head, token, feature] in each thread, turned by their angles, to their
// row of the output.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/output NAME = "out"
#param x_size1, x_size2, across: divisor
#param items: u32
#let VALUE = WIDTH == 4 ? "vec4f" : x_TYPE == "i64" ? "vec2u" : x_TYPE == "i32" ? "i32" : "f32"

#for i in 0..2 + 2 * ROTATES
    #let NAME = i == 0 ? "x" : i == 1 ? "out" : i == 2 ? "cosine" : "sine"
    #if i > 1
        #include kernels/tensor/input NAME = NAME
    #end
    #param ${NAME}_stride0, ${NAME}_stride1, ${NAME}_stride2, ${NAME}_stride3: u32
    fn ${NAME}_row(at: vec4u) -> u32 { return at.x * p.${NAME}_stride0 + at.y * p.${NAME}_stride1 + at.z * p.${NAME}_stride2; }
    #if NAME != "out"
        fn ${NAME}_at(at: vec4u, feature: u32) -> ${VALUE} {
            return ${WIDTH == 4 ? "${NAME}_load(${NAME}_row(at), feature)" : "${NAME}_get(${NAME}_row(at) + feature * p.${NAME}_stride3)"};
        }
    #end
#end
#if PLACED
    #include kernels/tensor/input NAME = "position"
    #param position_stride0: u32
#end

#if ROTATES
    #param pairs, cosine_size3: u32
    fn element(at: vec4u) -> ${VALUE} {
        let own: ${VALUE} = x_at(at, at.w);
        if (at.w >= 2u * p.pairs) { return own; }
        #if INTERLEAVED
            let second: bool = at.w % 2u == 1u;
            let pair: u32 = at.w / 2u;
            let partner: u32 = at.w ^ 1u;
        #else
            let second: bool = at.w >= p.pairs;
            let pair: u32 = select(at.w, at.w - p.pairs, second);
            let partner: u32 = select(at.w + p.pairs, pair, second);
        #end
        let angle: u32 = select(at.w, pair, p.cosine_size3 == p.pairs);
        let turned: ${VALUE} = x_at(at, partner) * sine_at(at, angle);
        return own * cosine_at(at, angle) + select(-turned, turned, second);
    }
#else
    fn element(at: vec4u) -> ${VALUE} { return x_at(at, at.w); }
#end

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_across(item);
    let head: u32 = div_x_size2(row);
    let batch: u32 = div_x_size1(head);
    let at: vec4u = vec4u(batch, head - batch * p.x_size1, row - head * p.x_size2, (item - row * p.across) * ${WIDTH}u);
    let value: ${VALUE} = element(at);
    let start: i32 = ${PLACED ? "position_get(batch * p.position_stride0)" : "0i"};
    if (start < 0i) { return; }
    let to: u32 = out_row(at) + u32(start) * p.out_stride2;
    ${WIDTH == 4 ? "out_store(to, at.w, value)" : "out_set(to + at.w * p.out_stride3, value)"};
}
