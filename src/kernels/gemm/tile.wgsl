// What the main loops share: which tile of which matrix a workgroup has, and how the two operands are fetched.
// A's loader supplies Row and Column, which hold what it works out once for a row of A and once for a step along K.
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
fn row_of(t: Tile, row: u32) -> Row { return a_row(t.a, min(t.m + row, p.m - 1u)); }
fn lane_of(t: Tile, column: u32, width: u32) -> u32 { return min(t.n + column, (p.n - 1u) / width * width); }

#for wide in 0..2
    #let NAME = wide ? "f16x8" : "quad", TYPE = wide ? "vec4u" : "vec4f", LOAD = wide ? "f16x8" : "load"
    fn fetch_a_${NAME}(row: Row, column: Column) -> ${TYPE} {
        var v: ${TYPE} = ${TYPE}(vec4u(0u));
        if (${K_TAIL ? "column.k < p.k &&" : ""} a_inside(row, column)) {
            v = a_${LOAD}(row.at + column.at, column.lane);
        }
        return v;
    }
    // Where A is transposed, the loader's rows run along K, and its columns are the rows of the tile from `row` on.
    fn fetch_transposed_${NAME}(t: Tile, k: u32, row: u32) -> ${TYPE} {
        var column: Column = a_column(min(t.m + row, (p.m - 1u) & ~${wide ? 7 : 3}u));
        column.k = k;
        return fetch_a_${NAME}(a_row(t.a, k), column);
    }
#end

#if INT8
    // The padding holds the zero point, like any other pixel that stands for 0. Past the end of K, B is zero.
    #param a_padding: u32
    #for wide in 0..2
        #let NAME = wide ? "i8x16" : "i8x4", TYPE = wide ? "vec4u" : "u32"
        fn fetch_a_${NAME}(row: Row, column: Column) -> ${TYPE} {
            var v: ${TYPE} = ${TYPE}(p.a_padding);
            if (${K_TAIL ? "column.k < p.k &&" : ""} a_inside(row, column)) {
                v = a_${NAME}(row.at + column.at, column.lane);
            }
            return v;
        }
    #end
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
    return finish_sum(t.row + min(result_row(t, row), p.rows - 1u), lane_of(t, column, 4u), sum);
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
