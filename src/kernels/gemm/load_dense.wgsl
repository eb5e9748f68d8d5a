// A is a matrix in memory.
#param a_stride2: u32

struct Row { at: u32 }
struct Column { k: u32, at: u32, lane: u32 }

fn a_row(matrix: u32, m: u32) -> Row { return Row(matrix + m * a_units(p.a_stride2)); }
fn a_column(k: u32) -> Column { return Column(k, 0u, k); }
fn a_inside(row: Row, column: Column) -> bool { return true; }
