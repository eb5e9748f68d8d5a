// The main loop on tensor cores whose fragment layout is known. Only A passes through workgroup memory: B goes straight
// into each subgroup's registers, AHEAD fragments along K before it is needed, and the epilogue runs on the sums where
// they are. With three TAPS, a step's tile of A serves three neighbouring taps, as in coopmat.wgsl.
// LOCAL_SPLIT_K slices of subgroups share every step's depth. With INT8 the operands are bytes and the sums integers.
#let TX = BN / TN, TY = BM / TM, DEPTH = BK / FK / LOCAL_SPLIT_K
#let PARTS = TAPS * DEPTH, AHEAD = PARTS % 4 == 0 ? 4 : PARTS % 3 == 0 ? 3 : PARTS
#let PANEL = 8 * SHARING, PANELS = TN / PANEL, FRAGMENTS = PANEL / FN
// A row of an 8x8 fragment of int8 is half a unit, so there `tile` is addressed in HALVES.
#let OF = INT8 ? "_int8" : "", WIDTH = INT8 ? 16 : 8, HALVES = FK < WIDTH, SCALE = HALVES ? 2 : 1
#shared tile: ${HALVES ? "vec2u" : "vec4u"}[${SCALE * SHARED_SIZE}]
#include kernels/gemm/tile
#include kernels/gemm/stage WIDTH = WIDTH, WIDEN = 0
#if PREFETCHES
    #include kernels/gemm/prefetch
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

fn slice() -> u32 { return ${LOCAL_SPLIT_K > 1 ? "subgroup_index() / ${TX * TY}u" : "0u"}; }
fn first_row() -> u32 { return ${TY > 1 ? "subgroup_index() / ${TX}u % ${TY}u * ${TM}u" : "0u"}; }
fn first_column() -> u32 { return subgroup_index() % ${TX}u * ${TN}u; }
fn first_k() -> u32 { return slice() * ${DEPTH * FK}u; }

// A step multiplies ALL fragments of A, down the tile and then along K. If the next step is staged amid them, its
// first few are loaded before this one ends, and CARRIED over.
#let DOWN = TM / FM, ALL = PARTS * DOWN, CARRIED = FETCH == "amid" ? min(2, ALL - 1) : 0
#for f in 0..CARRIED
    var<private> carried${f}: fragment_a${OF};
#end

// The strides of A's tile, in elements, and the way to load a fragment of it.
#let ALONG_M = A_TRANSPOSED ? 1 : WIDTH * A_PITCH, ALONG_K = A_TRANSPOSED ? WIDTH * A_PITCH : 1
#let LOAD_A = A_TRANSPOSED ? "fragment_load_columns" : "fragment_load"
fn place_in_a(base: u32, f: u32) -> u32 {
    let row: u32 = f % ${DOWN}u * ${FM}u + f / ${DOWN * DEPTH}u;
    let fixed: u32 = (row * ${ALONG_M}u + f / ${DOWN}u % ${DEPTH}u * ${FK * ALONG_K}u) / ${WIDTH / SCALE}u;
    let down: u32 = ${A_TRANSPOSED ? "first_row() / ${WIDTH}u" : "first_row() * ${A_PITCH}u"};
    return (base + down) * ${SCALE}u + slice() * ${DEPTH * FK * ALONG_K * SCALE / WIDTH}u + fixed;
}

fn multiply(t: Tile, thread: u32, base: u32) {
    let next: u32 = min(b_step + ${BK}u, b_last);
    #for f in 0..ALL
        #let d = f / DOWN, i = f % DOWN, LATER = (d + AHEAD) % PARTS, LOADED = f + CARRIED
        #if CARRIED && f == (ALL - CARRIED) * 3 / 4
            stage0(thread, ${STEP}u - base);
            fetch0(t, thread, min(next + ${BK}u, b_last));
        #end
        #if CARRIED && LOADED == ALL
            workgroupBarrier();
        #end
        #for j in 0..(i ? 0 : TN / FN)
            let b${d}_${j}: fragment_b${OF} = make_fragment_b${OF}(b_slots${j % FRAGMENTS}(held_b${d % AHEAD}_${j / FRAGMENTS}));
        #end
        var a${LOADED}: fragment_a${OF};
        ${LOAD_A}(a${LOADED}, tile, place_in_a(${LOADED < ALL ? "" : "${STEP}u -"} base, ${LOADED % ALL}u), ${A_PITCH * SCALE}u);
        #for j in 0..TN / FN
            sum${i}_${j} = fragment_multiply(${f < CARRIED ? "carried" : "a"}${f}, b${d}_${j}, sum${i}_${j});
        #end
        #for n in 0..(i == DOWN - 1 ? PANELS : 0)
            held_b${d % AHEAD}_${n} = b_fetch(b_at${n}, ${LATER / DEPTH}u, ${d + AHEAD < PARTS ? "b_step" : "next"} + first_k(), ${LATER % DEPTH * FK}u);
        #end
    #end
    #for f in 0..CARRIED
        carried${f} = a${ALL + f};
    #end
    b_step = next;
}

#if LOCAL_SPLIT_K > 1
    // The other slices hand their sums to the first, as many fragments at a time as `tile` has room for.
    #let LANES = THREADS / LOCAL_SPLIT_K, ROUND = SHARED_SIZE / (2 * (THREADS - LANES)), SUMS = DOWN * TN / FN
    fn gather_sums() {
        let lane: u32 = subgroup_index() % ${TX * TY}u * ${SUBGROUP}u + subgroup_lane();
        #for round in 0..ceil_div(SUMS, ROUND)
            #for taking in 0..2
                workgroupBarrier();
                if (slice() ${taking ? "==" : "!="} 0u) {
                    #for q in 2 * round * ROUND..2 * min((round + 1) * ROUND, SUMS)
                        #let NAME = "sum${q / 2 * FN / TN}_${q / 2 % (TN / FN)}", AT = q % (2 * ROUND) * (THREADS - LANES), E = q % 2 * 4
                        #for other in 0..(taking ? LOCAL_SPLIT_K - 1 : 0)
                            let part${q}_${other}: ${SUM} = bitcast<${SUM}>(tile[${AT + other * LANES}u + lane]);
                            #for e in 0..4
                                ${NAME}[${E + e}] += part${q}_${other}[${e}];
                            #end
                        #end
                        #if !taking
                            tile[${AT}u + (slice() - 1u) * ${LANES}u + lane] =
                                bitcast<vec4u>(${SUM}(${NAME}[${E}], ${NAME}[${E + 1}], ${NAME}[${E + 2}], ${NAME}[${E + 3}]));
                        #end
                    #end
                }
            #end
        #end
    }
#end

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
    fn start_sums(t: Tile) {
        #for q in 0..2 * PANELS
            let start${q}: vec4i = first_sums(t, first_column() + lane_in_row() * 8u + ${q / 2 * PANEL + q % 2 * 4}u, t.k + first_k() == 0u);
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
            held_b${d}_${n} = b_fetch(b_at${n}, ${d / DEPTH}u, t.k + first_k(), ${d % DEPTH * FK}u);
        #end
    #end
    #if PREFETCHES
        prefetch(group, thread);
    #end
    #if CARRIED
        prepare(t, thread);
        fetch0(t, thread, t.k);
        stage0(thread, 0u);
        fetch0(t, thread, min(t.k + ${BK}u, b_last));
        workgroupBarrier();
        #for f in 0..CARRIED
            ${LOAD_A}(carried${f}, tile, place_in_a(0u, ${f}u), ${A_PITCH * SCALE}u);
        #end
        var base: u32 = 0u;
        for (var k: u32 = t.k; k < t.k_end; k += ${BK}u) {
            multiply(t, thread, base);
            base = ${STEP}u - base;
        }
    #else
        #include kernels/gemm/k_loop
    #end
    #if LOCAL_SPLIT_K > 1
        gather_sums();
    #end
    if (slice() == 0u) { deliver(t); }
    #if PREFETCHES
        use_prefetched(thread);
    #end
}
