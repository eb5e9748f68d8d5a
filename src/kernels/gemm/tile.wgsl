// What the main loops share: which tile of which matrix a workgroup has, and how the two operands are fetched.
// A's loader supplies Row and Column, which hold what it works out once for a row of A and once for a step along K.
// Their places count in a_units.
#include kernels/tensor/input NAME = "a"
#include kernels/gemm/load_${A_LOADER}
#include kernels/gemm/load_${B_LOADER}
#include kernels/gemm/finish
#param m, rows, n, k, k_per_split: u32
#param tiles_n, tiles_m: divisor

#if PROLOGUE
    #include kernels/gemm/prologue
#end
#if CONDITIONAL
    #input only_if: u32
#end

struct Tile {
    m: u32, n: u32,     // Its first row and column.
    k: u32, k_end: u32, // Its share of the sum.
    a: u32, b: u32,     // Where its matrices start.
    row: u32,           // The sink's row for row 0 of its matrix.
}

// Columns vary fastest, so the workgroups that read the same rows of A run at the same time.
fn tile_of(group: u32) -> Tile {
    let band: u32 = div_tiles_n(group);
    let matrix: u32 = div_tiles_m(band);
    var t: Tile = Tile((band - matrix * p.tiles_m) * ${BM - TAPS + 1}u, (group - band * p.tiles_n) * ${BN}u, 0u, 0u, 0u, 0u,
                       matrix * p.rows);
    #if BATCHED
        #param batch0, batch1: divisor
        #param a_stride0, a_stride1, b_stride0, b_stride1: u32
        let outer: u32 = div_batch1(matrix);
        let split: u32 = div_batch0(outer);
        t.a = (outer - split * p.batch0) * p.a_stride0 + (matrix - outer * p.batch1) * p.a_stride1;
        t.b = (outer - split * p.batch0) * p.b_stride0 + (matrix - outer * p.batch1) * p.b_stride1;
    #else
        let split: u32 = matrix;
    #end
    t.k = split * p.k_per_split;
    t.k_end = min(t.k + p.k_per_split, p.k);
    return t;
}

// Rows and columns past the edge repeat the last ones, which needs no branch; their results are never stored.
fn row_of(t: Tile, row: u32) -> Row { return a_row(a_units(t.a), min(t.m + row, p.m - 1u)); }
fn lane_of(t: Tile, column: u32, width: u32) -> u32 { return min(t.n + column, (p.n - 1u) / width * width); }

// One load of A, as it lies in memory. The padding of int8 holds the zero point, like any other pixel that stands for 0.
#let A_UNIT = a_MODE == "f16x8" || a_MODE == "i8x16" ? "vec4u" : INT8 ? "u32" : a_MODE == "vector" && a_TYPE == "f16" ? "vec4h" : "vec4f"
fn fetch_a(row: Row, column: Column) -> ${A_UNIT} {
    #if INT8
        #param a_padding: u32
    #end
    var v: ${A_UNIT} = ${A_UNIT}(${INT8 ? "p.a_padding" : "vec4u(0u)"});
    let in_sum: bool = ${K_TAIL ? "column.k < p.k" : "true"};
    let in_image: bool = a_inside(row, column);
    if (in_sum && in_image) { v = a_unit(row.at + column.at, column.lane); }
    return v;
}

// Where A is transposed, the loader's rows run along K, and its columns are the rows of the tile from `row` on.
fn fetch_transposed(t: Tile, k: u32, row: u32) -> ${A_UNIT} {
    var column: Column = a_column(min(t.m + row, (p.m - 1u) & ~${a_MODE == "f16x8" ? 7 : 3}u));
    column.k = k;
    return fetch_a(a_row(a_units(t.a), k), column);
}

#if INT8
    // Of those that share a sum, the first starts from what A's zero point takes off each column.
    #include kernels/tensor/input NAME = "column_sums"
    #param a_zero: i32
    fn first_sums(t: Tile, column: u32, is_first: bool) -> vec4i {
        return vec4i(column_sums_load(0u, lane_of(t, column, 4u))) * select(0i, -p.a_zero, is_first);
    }
#end

// The row of the result that a row of the tile is, which is p.rows or more if there is none. Where TAPS share rows of
// A, a line of A is longer than a line of outputs, and the tile's last rows are there only to be read.
fn result_row(t: Tile, row: u32) -> u32 {
    #if TAPS > 1
        #param line: u32
        let lines: u32 = div_output${RANK - 1}(t.m + row);
        let along: u32 = t.m + row - lines * p.output${RANK - 1};
        return select(p.rows, lines * p.line + along, along < p.line && row < ${BM - TAPS + 1}u);
    #else
        return t.m + row;
    #end
}

#let FINISHED = out_TYPE == "i32" ? "vec4i" : "vec4f"
fn finish_in(t: Tile, row: u32, column: u32, sum: ${SUM}) -> ${FINISHED} {
    #if out_MODE == "f16x8" || out_MODE == "i8x8"
        // Both halves of an operand's unit are then plainly one load.
        let lane: u32 = lane_of(t, column & 0xfffffff8u, 8u) + column % 8u;
    #else
        let lane: u32 = lane_of(t, column, 4u);
    #end
    return finish_sum(t.row + min(result_row(t, row), p.rows - 1u), lane, sum);
}

fn store_in(t: Tile, row: u32, column: u32, finished: ${FINISHED}) {
    if (result_row(t, row) < p.rows && t.n + column < p.n) {
        store(t.row + result_row(t, row), t.n + column, finished);
    }
}

fn store_pair_in(t: Tile, row: u32, column: u32, low: ${FINISHED}, high: ${FINISHED}) {
    if (result_row(t, row) < p.rows && t.n + column < p.n) {
        store_pair(t.row + result_row(t, row), t.n + column, p.n, low, high);
    }
}
