// The numbers that describe each window of a batch, which tiler/program.c writes. Pairs are (row, column).
#input jobs: u32

fn pair(job: u32, at: u32) -> vec2u { return vec2u(jobs[job * ${JOB_WORDS}u + at], jobs[job * ${JOB_WORDS}u + at + 1u]); }

// The window's first pixel in the raster, as a signed number, and the rectangle of the raster that was read.
fn origin_of(job: u32) -> vec2u { return pair(job, 0u); }
fn read_start(job: u32) -> vec2u { return pair(job, 2u); }
fn read_size(job: u32) -> vec2u { return pair(job, 4u); }
// The cell, and its start in the output of its own window and in that of the window before.
fn cell_size(job: u32) -> vec2u { return pair(job, 6u); }
fn own_offset(job: u32) -> vec2u { return pair(job, 8u); }
fn earlier_offset(job: u32) -> vec2u { return pair(job, 10u); }
fn ramp_of(job: u32) -> vec2u { return pair(job, 12u); }
// The pixels of the window that lie under the cell.
fn under_start(job: u32) -> vec2u { return pair(job, 14u); }
fn under_size(job: u32) -> vec2u { return pair(job, 16u); }
// Of the output of the window itself (0), or of that to the left (1), above (2) or both (3).
fn place_of(job: u32, neighbour: u32) -> u32 { return jobs[job * ${JOB_WORDS}u + 18u + neighbour]; }
