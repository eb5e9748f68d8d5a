// Shows which lane holds which element of a fragment, by loading a matrix whose elements are their own indices. Then it
// builds two operands element by element and multiplies them. For each element it writes five words: its index in an
// A, in a B and in a sum, the product, and whether exp2 keeps a NaN.
const FRAGMENT_M: u32 = ${SIDE}u;
const FRAGMENT_N: u32 = ${SIDE}u;
const FRAGMENT_K: u32 = ${SIDE}u;
#let COUNT = SIDE * SIDE, EACH = COUNT / THREADS
#output result: u32
#shared halves: vec4u[${COUNT / 8}]
#shared floats: vec4u[${COUNT / 4}]

fn run(group: u32, thread: u32) {
    let low: vec4f = f32(8u * thread) + vec4f(0.0, 1.0, 2.0, 3.0);
    let high: vec4f = low + 4.0;
    halves[thread] = vec4u(pack2x16float(low.xy), pack2x16float(low.zw), pack2x16float(high.xy), pack2x16float(high.zw));
    floats[2u * thread] = bitcast<vec4u>(low);
    floats[2u * thread + 1u] = bitcast<vec4u>(high);
    workgroupBarrier();
    var a: fragment_a;
    var b: fragment_b;
    var sum: fragment_sum;
    fragment_load(a, halves, 0u, ${SIDE / 8}u);
    fragment_load(b, halves, 0u, ${SIDE / 8}u);
    fragment_load(sum, floats, 0u, ${SIDE / 4}u);
    let at: u32 = subgroup_lane() * ${5 * EACH}u;
    #for e in 0..EACH
        result[at + ${5 * e}u] = u32(a[${e}]);
        result[at + ${5 * e + 1}u] = u32(b[${e}]);
        result[at + ${5 * e + 2}u] = u32(sum[${e}]);
        a[${e}] = f16(u32(a[${e}]) % 13u);
        b[${e}] = f16(u32(b[${e}]) % 11u);
        sum[${e}] *= 2.0;
    #end
    sum = fragment_multiply(a, b, sum);
    #for e in 0..EACH
        result[at + ${5 * e + 3}u] = u32(sum[${e}]);
        result[at + ${5 * e + 4}u] = u32(is_nan(exp2(vec4f(not_a_number()))).x);
    #end
}
