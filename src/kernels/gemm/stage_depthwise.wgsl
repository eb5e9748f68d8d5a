// For stage.wgsl: computes a thread's units of A, at the channels from `k` on, by the prologue's depthwise convolution.
// The sums would have to wait for their loads, so nothing is fetched ahead. The thread's rows share each tap's weights.
fn convolve${SET}(k: u32) {
    #for q in 0..WIDTH / 4
        let bias${q}: vec4f = fetch_filter(${PROLOGUE}u, k + ${4 * q}u);
        #for i in 0..A_SLOTS
            var sum_${i}_${q}: vec4f = bias${q};
        #end
    #end
    #for tap in 0..PROLOGUE
        #for q in 0..WIDTH / 4
            let weights${tap}_${q}: vec4f = fetch_filter(${tap}u, k + ${4 * q}u);
        #end
        #for i in 0..A_SLOTS
            #for q in 0..WIDTH / 4
                #let FETCHED = "fetch_a(row${i}, a_tap(k + ${4 * q}u, ${tap}u, k + ${4 * q}u))", UNIT = "unit${tap}_${i}"
                #if a_MODE == "f16x8" && q == 0
                    let ${UNIT}: vec4u = ${FETCHED};
                #end
                #let WIDENED = a_MODE == "f16x8" ? "unpack2x16float(${UNIT}[${2 * q}]), unpack2x16float(${UNIT}[${2 * q + 1}])" : FETCHED
                sum_${i}_${q} = fma(vec4f(${WIDENED}), weights${tap}_${q}, sum_${i}_${q});
            #end
        #end
    #end
    #for i in 0..A_SLOTS
        #if WIDTH == 8
            held_a${SET}_${i} = pack_f16x8(watched(activated(sum_${i}_0)), watched(activated(sum_${i}_1)));
        #else
            held_a${SET}_${i} = activated(sum_${i}_0);
        #end
    #end
}
