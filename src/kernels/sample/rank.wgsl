// Puts each block of a row's tokens in order, from the likeliest down, and adds up their weights. Equal logits keep
// the order of their tokens.
#include kernels/sample/common
#include kernels/tensor/input NAME = "logits"
#include kernels/tensor/output NAME = "fault"
#output entries: vec4u
#param logits_stride0, logits_stride1: u32
#param code: i32
#shared keys, shares: u32[${BLOCK}]
#shared top: u32[1]
const RUN: u32 = 16u;

fn settings_fit() -> bool {
    let finite: bool = setting(0u) < 0x7f800000u || setting(0u) == SIGN;
    return finite && top_k() < SIGN && setting(2u) <= 0x3f800000u;
}

fn run(group: u32, thread: u32) {
    let row: u32 = div_blocks(group);
    let token: u32 = (group - row * p.blocks) * ${BLOCK}u + thread;
    let logit: f32 = logits_get(row * p.logits_stride0 + min(token, p.vocabulary - 1u) * p.logits_stride1);
    let missing: bool = is_nan(vec4f(logit)).x;
    if (missing || !settings_fit()) { fault_set(0u, p.code); }
    let key: u32 = select(select(key_of(logit), 1u, missing), 0u, token >= p.vocabulary);
    keys[thread] = key;
    workgroupBarrier();

    var rank: u32 = 0u;
    for (var other: u32 = 0u; other < ${BLOCK}u; other++) { rank += u32(keys[other] + u32(other < thread) > key); }
    var total: u32 = 0u;
    if (!is_greedy()) {
        if (rank == 0u) { top[0] = key; }
        workgroupBarrier();
        shares[rank] = u32(clamp(odds(key, top[0]), 0.0, 1.0) * WHOLE + 0.5);
        workgroupBarrier();
        // Running totals within each run of ranks, which take the place of the keys, and then across the runs.
        var within: u32 = 0u;
        for (var i: u32 = 0u; i < RUN; i++) { within += select(0u, shares[thread / RUN * RUN + i], i <= thread % RUN); }
        keys[thread] = within;
        workgroupBarrier();
        total = keys[rank];
        for (var last: u32 = RUN - 1u; last < ${BLOCK}u; last += RUN) { total += select(0u, keys[last], last < rank); }
    }
    entries[group * ${BLOCK}u + rank] = vec4u(key, total, token, 0u);
}
