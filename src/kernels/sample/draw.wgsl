// Draws a row's token from its ranked blocks, in one workgroup.
//
// With all tokens in order from the likeliest down, top-k, top-p and the draw each ask for the first token at which
// the count or the weight so far reaches a limit. Quickselect finds it without making that order. A thread keeps the
// range of each of its blocks that is still in question. Each round takes the middle of a random range as the pivot,
// splits every range there by binary search, and keeps the side that has the answer.
#include kernels/sample/common
#include kernels/tensor/output NAME = "tokens"
#input entries: vec4u
#param tokens_stride0: u32
#shared tally: atomic<u32>[6]
#shared agreed: u32[1]
const TOP: u32 = 0u;
const FIRST: u32 = 1u;
const ROUGH: u32 = 2u;
const OFFER: u32 = 3u;
const COUNT: u32 = 4u; // These two only grow, and may wrap: a round looks at the difference.
const WEIGHT: u32 = 5u;
const PLACE: u32 = 0x1fffffu;

// The first word of Philox4x32-10 (Salmon and others, 2011).
fn philox(counter: vec4u, seed: vec2u) -> u32 {
    var c: vec4u = counter;
    var key: vec2u = seed;
    for (var i: u32 = 0u; i < 10u; i++) {
        c = vec4u(mul_hi(0xcd9e8d57u, c.z) ^ c.y ^ key.x, 0xcd9e8d57u * c.z, mul_hi(0xd2511f53u, c.x) ^ c.w ^ key.y, 0xd2511f53u * c.x);
        key += vec2u(0x9e3779b9u, 0xbb67ae85u);
    }
    return c.x;
}

// One for each of the thread's blocks.
struct Range {
    low: u32,
    high: u32,
    cut: u32,
    low_weight: u32, // Of the tokens before `low`.
    cut_weight: u32,
    factor: f32,     // From the block's weights to the row's.
}
#for i in 0..OWN
    var<private> range${i}: Range = Range(0u, 0u, 0u, 0u, 0u, 0.0);
#end
var<private> row_start: u32 = 0u;

fn entry(block: u32, rank: u32) -> vec4u { return entries[row_start + min(block, p.blocks - 1u) * ${BLOCK}u + rank]; }

// A subgroup makes one update of the tally, where there are subgroups. Every thread has to call these.
#for i in 0..2
    #let HOW = i ? "Max" : "Add"
    fn tally_${i ? "max" : "add"}(which: u32, own: u32) {
        #if SUBGROUP
            let value: u32 = subgroup${HOW}(own);
            if (subgroup_lane() == 0u && value != 0u) { atomic${HOW}(&tally[which], value); }
        #else
            if (own != 0u) { atomic${HOW}(&tally[which], own); }
        #end
    }
#end

// A bid to give the pivot: a random priority above a place in the range. 0 if the range is empty. The answer is mostly
// among the likeliest tokens, so the first pivot is a block's first.
fn offer(r: Range, block: u32, turn: u32) -> u32 {
    if (r.low >= r.high) { return 0u; }
    let mixed: u32 = (block + 1u) * 0x9e3779b9u + turn * 0x85ebca6bu;
    let priority: u32 = (mixed ^ (mixed >> 15u)) * 0xc2b2ae35u;
    return SIGN | (priority & ~PLACE) | (block * ${BLOCK}u + select((r.low + r.high - 1u) / 2u, 0u, turn == 0u));
}

// Finds how many of the block's tokens come no later than the pivot.
fn split(given: Range, block: u32, pivot: u32, key: u32) -> Range {
    var r: Range = given;
    var end: u32 = r.high;
    r.cut = r.low;
    r.cut_weight = r.low_weight;
    while (r.cut < end) {
        let middle: u32 = (r.cut + end) / 2u;
        let found: vec4u = entry(block, middle);
        if (found.x + u32(block * ${BLOCK}u + middle <= pivot) > key) {
            r.cut = middle + 1u;
            r.cut_weight = u32(f32(found.y) * r.factor);
        } else {
            end = middle;
        }
    }
    return r;
}

fn tallied() -> vec2u { return vec2u(atomicLoad(&tally[COUNT]), atomicLoad(&tally[WEIGHT])); }

// `known` is a token that reaches one of the limits, on the count and on the weight, and the weight up to it. The
// ranges end before it. Gives the same for the first such token.
fn first_to_reach(limits: vec2u, known: vec2u, thread: u32) -> vec2u {
    var answer: vec2u = known;
    var before: vec2u = vec2u(0u);
    var seen: vec2u = tallied();
    #for i in 0..OWN
        range${i}.low = 0u;
        range${i}.low_weight = 0u;
    #end
    for (var turn: u32 = 0u; turn <= p.vocabulary; turn++) {
        var bid: u32 = 0u;
        #for i in 0..OWN
            bid = max(bid, offer(range${i}, thread + ${i * THREADS}u, turn));
        #end
        tally_max(OFFER, bid);
        workgroupBarrier();
        if (thread == 0u) { agreed[0] = atomicExchange(&tally[OFFER], 0u); }
        let won: u32 = workgroupUniformLoad(&agreed[0]);
        if (won == 0u) { break; }
        let pivot: u32 = won & PLACE;
        let chosen: vec4u = entries[row_start + pivot];
        var passed: vec2u = vec2u(0u);
        #for i in 0..OWN
            range${i} = split(range${i}, thread + ${i * THREADS}u, pivot, chosen.x);
            passed += vec2u(range${i}.cut - range${i}.low, range${i}.cut_weight - range${i}.low_weight);
        #end
        tally_add(COUNT, passed.x);
        tally_add(WEIGHT, passed.y);
        workgroupBarrier();
        let now: vec2u = tallied();
        let through: vec2u = before + now - seen;
        seen = now;
        if (through.x >= limits.x || through.y >= limits.y) {
            answer = vec2u(chosen.z, through.y);
            #for i in 0..OWN
                range${i}.high = range${i}.cut - u32(pivot / ${BLOCK}u == thread + ${i * THREADS}u);
            #end
        } else {
            before = through;
            #for i in 0..OWN
                range${i}.low = range${i}.cut;
                range${i}.low_weight = range${i}.cut_weight;
            #end
        }
    }
    return answer;
}

// Opens every range, and gives the weight of the row, which is scaled to at most 2^30.
fn weigh(top: u32, thread: u32) -> u32 {
    #for i in 0..OWN
        let block${i}: u32 = thread + ${i * THREADS}u;
        range${i}.high = min(p.vocabulary - min(block${i} * ${BLOCK}u, p.vocabulary), ${BLOCK}u);
        range${i}.factor = select(0.0, clamp(odds(entry(block${i}, 0u).x, top), 0.0, 1.0) / WHOLE, block${i} < p.blocks);
        let whole${i}: f32 = f32(entry(block${i}, ${BLOCK - 1}u).y);
        tally_add(ROUGH, u32(ceil(whole${i} * range${i}.factor * 1024.0)));
    #end
    workgroupBarrier();
    let scale: f32 = 1024.0 * 1073741824.0 / f32(max(atomicLoad(&tally[ROUGH]), 1u));
    #for i in 0..OWN
        range${i}.factor *= scale;
        tally_add(WEIGHT, u32(whole${i} * range${i}.factor));
    #end
    workgroupBarrier();
    return atomicLoad(&tally[WEIGHT]);
}

fn run(row: u32, thread: u32) {
    row_start = row * p.blocks * ${BLOCK}u;
    if (thread < 6u) { atomicStore(&tally[thread], 0u); }
    #for i in 0..OWN
        let head${i}: vec4u = entry(thread + ${i * THREADS}u, 0u);
    #end
    workgroupBarrier();
    #for i in 0..OWN
        tally_max(TOP, head${i}.x);
    #end
    workgroupBarrier();
    let top: u32 = atomicLoad(&tally[TOP]);
    var answer: vec2u = vec2u(0u);
    if (is_greedy()) {
        #for i in 0..OWN
            if (head${i}.x == top) { atomicMax(&tally[FIRST], ~head${i}.z); }
        #end
        workgroupBarrier();
        answer.x = ~atomicLoad(&tally[FIRST]);
    } else {
        answer.y = weigh(top, thread);
        let random: u32 = philox(vec4u(setting(5u), row, 0u, 0u), vec2u(setting(3u), setting(4u)));
        for (var stage: u32 = 0u; stage < 3u; stage++) { // Rolled, so that the search is compiled once.
            var limits: vec2u = vec2u(0xffffffffu);
            if (stage == 0u) {
                if (top_k() == 0u || top_k() >= p.vocabulary) { continue; }
                limits.x = top_k();
            } else if (stage == 1u) {
                if (!(top_p() < 1.0)) { continue; }
                limits.y = clamp(u32(ceil(max(top_p(), 0.0) * f32(answer.y))), 1u, max(answer.y, 1u));
            } else {
                limits.y = mul_hi(random, answer.y) + 1u;
            }
            answer = first_to_reach(limits, answer, thread);
        }
    }
    if (thread == 0u) { tokens_set(row * p.tokens_stride0, vec2u(answer.x, 0u)); }
}
