// The main loop on tensor cores whose fragment layout is known. Only A passes through workgroup memory: B goes straight
// into each subgroup's registers, AHEAD fragments along K before it is needed, and the epilogue runs on the sums where
// they are. With three TAPS, a step's tile of A serves three neighbouring taps, as in coopmat.wgsl.
// With INT8 the operands are bytes and the sums integers.
#let TX = BN / TN, DEPTH = BK / FK, PARTS = TAPS * DEPTH, AHEAD = PARTS % 4 == 0 ? 4 : PARTS % 3 == 0 ? 3 : PARTS
#let PANEL = 8 * SHARING, PANELS = TN / PANEL, FRAGMENTS = PANEL / FN
// A row of an 8x8 fragment of int8 is half a unit, so there `tile` is addressed in HALVES.
#let OF = INT8 ? "_int8" : "", WIDTH = INT8 ? 16 : 8, HALVES = FK < WIDTH, SCALE = HALVES ? 2 : 1
#shared tile: ${HALVES ? "vec2u" : "vec4u"}[${SCALE * SHARED_SIZE}]
#include kernels/gemm/tile
#include kernels/gemm/stage WIDTH = WIDTH, WIDEN = 0
#if INT8
    #include kernels/tensor/input NAME = "column_sums"
    #param a_zero: i32
#end

#for i in 0..TM / FM
    #for j in 0..TN / FN
        var<private> sum${i}_${j}: fragment_sum${OF};
    #end
#end
var<private> b_step: u32 = 0u;
var<private> b_last: u32 = 0u;
#for n in 0..PANELS
    var<private> b_at${n}: u32 = 0u;
    #for set in 0..AHEAD
        var<private> held_b${set}_${n}: Panel;
    #end
#end

fn first_row() -> u32 { return subgroup_index() / ${TX}u * ${TM}u; }
fn first_column() -> u32 { return subgroup_index() % ${TX}u * ${TN}u; }

fn multiply(thread: u32, base: u32) {
    let at_a: u32 = (base + ${BM > TM ? "first_row()" : "0u"} * ${A_PITCH}u) * ${SCALE}u;
    let next: u32 = min(b_step + ${BK}u, b_last);
    #for d in 0..PARTS
        #let LATER = (d + AHEAD) % PARTS
        #for n in 0..PANELS
            #for j in 0..FRAGMENTS
                let b${d}_${n * FRAGMENTS + j}: fragment_b${OF} = make_fragment_b${OF}(b_slots${j}(held_b${d % AHEAD}_${n}));
            #end
        #end
        #for i in 0..TM / FM
            var a${d}_${i}: fragment_a${OF};
            fragment_load(a${d}_${i}, tile, at_a + ${(i * FM + d / DEPTH) * A_PITCH * SCALE + d % DEPTH * FK * SCALE / WIDTH}u, ${A_PITCH * SCALE}u);
            #for j in 0..TN / FN
                sum${i}_${j} = fragment_multiply(a${d}_${i}, b${d}_${j}, sum${i}_${j});
            #end
        #end
        #for n in 0..PANELS
            held_b${d % AHEAD}_${n} = b_fetch(b_at${n}, ${LATER / DEPTH}u, ${d + AHEAD < PARTS ? "b_step" : "next"}, ${LATER % DEPTH * FK}u);
        #end
    #end
    b_step = next;
}

// All the loads come before the stores, which is up to 15% faster with a residual than going strip by strip.
fn deliver(t: Tile) {
    let row: u32 = first_row() + lane_row();
    let column: u32 = first_column() + lane_in_row() * 8u;
    #let OCTETS = TM / ROW_STEP * PANELS
    #for q in 0..2 * OCTETS
        #let ROW = q / 2 / PANELS, START = q / 2 % PANELS * PANEL
        let finished${q}: ${out_TYPE == "i32" ? "vec4i" : "vec4f"} = finish_in(t, row + ${ROW * ROW_STEP}u, column + ${START + q % 2 * 4}u, ${SUM}(
            #for x in q % 2 * 4..q % 2 * 4 + 4
                #let PLACE = START + x % SHARING * 8, SLOT = ROW % LANE_ROWS * LANE_COLUMNS + PLACE % FN / 8 * LANE_RUN + x / SHARING
                ${x % 4 ? "," : ""} sum${ROW / LANE_ROWS}_${PLACE / FN}[${SUM_AT${SLOT}}]
            #end
        ));
    #end
    #for i in 0..OCTETS
        store_pair_in(t, row + ${i / PANELS * ROW_STEP}u, column + ${i % PANELS * PANEL}u, finished${2 * i}, finished${2 * i + 1});
    #end
}

#if INT8
    // The first split's sums start from what A's zero point takes off each column.
    fn start_sums(t: Tile) {
        let factor: i32 = select(0i, -p.a_zero, t.k == 0u);
        #for q in 0..2 * PANELS
            let column${q}: u32 = lane_of(t, first_column() + lane_in_row() * 8u + ${q / 2 * PANEL + q % 2 * 4}u, 4u);
            let start${q}: vec4i = vec4i(column_sums_load(0u, column${q})) * factor;
            #for x in q % 2 * 4..q % 2 * 4 + 4
                #for ROW in 0..TM / ROW_STEP
                    #let PLACE = q / 2 * PANEL + x % SHARING * 8, SLOT = ROW % LANE_ROWS * LANE_COLUMNS + PLACE % FN / 8 * LANE_RUN + x / SHARING
                    sum${ROW / LANE_ROWS}_${PLACE / FN}[${SUM_AT${SLOT}}] = start${q}[${x % 4}];
                #end
            #end
        #end
    }
#end

fn run(group: u32, thread: u32) {
    #if CONDITIONAL
        if (only_if[0] == 0u) { return; }
    #end
    let t: Tile = tile_of(group);
    #for i in 0..TM / FM
        #for j in 0..TN / FN
            sum${i}_${j} = fragment_sum${OF}(${INT8 ? "0i" : "0.0"});
        #end
    #end
    #if INT8
        start_sums(t);
    #end
    b_step = t.k;
    b_last = (t.k_end - 1u) / ${BK}u * ${BK}u;
    #for n in 0..PANELS
        b_at${n} = b_start(t.b, t.n + first_column() + ${n * PANEL}u);
        #for d in 0..AHEAD
            held_b${d}_${n} = b_fetch(b_at${n}, ${d / DEPTH}u, t.k, ${d % DEPTH * FK}u);
        #end
    #end
    #include kernels/gemm/k_loop
    deliver(t);
}
