// Fourier transforms of LENGTH points, in Stockham's self-sorting form with a radix of 8, four channels at a time.
// SHARE threads work on a line. Before each stage and after the last, thread t holds the points t, t + SHARE, ...
#let SHARE = LENGTH / 8, LINES = THREADS / SHARE
#include kernels/conv/fft/ends
#input roots: vec2f
#if LENGTH > 8
    #shared real_parts, imaginary_parts: vec4f[${THREADS * 8}]
#end

fn plus(a: Complex, b: Complex) -> Complex { return Complex(a.re + b.re, a.im + b.im); }
fn minus(a: Complex, b: Complex) -> Complex { return Complex(a.re - b.re, a.im - b.im); }
fn times(a: Complex, b: vec2f) -> Complex { return Complex(a.re * b.x - a.im * b.y, a.re * b.y + a.im * b.x); }

// Clockwise, by that many eighths of a circle.
fn turn0(a: Complex) -> Complex { return a; }
fn turn1(a: Complex) -> Complex { return Complex((a.re + a.im) * 0.70710678119, (a.im - a.re) * 0.70710678119); }
fn turn2(a: Complex) -> Complex { return Complex(a.im, -a.re); }
fn turn3(a: Complex) -> Complex { return turn2(turn1(a)); }

fn run(group: u32, thread: u32) {
    let slot: u32 = thread % ${LINES}u;
    let t: u32 = thread / ${LINES}u;
    let item: Item = item_of(group * ${LINES}u + slot);
    #for i in 0..8
        var v${i}: Complex = read_point(item, t + ${i * SHARE}u);
    #end
    #if FROM == "samples"
        report_extremes();
    #end

    #for stage in 0..(LENGTH > 64 ? 3 : LENGTH > 8 ? 2 : 1)
        // The stage joins RADIX transforms of DONE points. Below a radix of 8, a thread does that APART times.
        #let DONE = stage == 0 ? 1 : stage == 1 ? 8 : 64
        #let RADIX = min(LENGTH / DONE, 8), APART = 8 / RADIX
        #for i in (stage ? APART : 8)..8
            v${i} = times(v${i}, roots[(t + ${i % APART * SHARE}u) % ${DONE}u * ${i / APART * LENGTH / (DONE * RADIX)}u]);
        #end
        // The same form again, in registers and with a radix of 2.
        #for level in 0..(RADIX == 8 ? 3 : RADIX / 2)
            #let RUN = level == 2 ? 4 : level + 1
            {
                #for i in 0..4
                    let even${i}: Complex = v${i};
                    let odd${i}: Complex = turn${i / APART % RUN * 4 / RUN}(v${i + 4});
                #end
                #for i in 0..4
                    #let FIRST = i + i / (RUN * APART) * RUN * APART
                    v${FIRST} = plus(even${i}, odd${i});
                    v${FIRST + RUN * APART} = minus(even${i}, odd${i});
                #end
            }
        #end
        #if DONE * RADIX < LENGTH
            #if stage
                workgroupBarrier();
            #end
            let first${stage}: u32 = (t / ${DONE}u * ${DONE * 8}u + t % ${DONE}u) * ${LINES}u + slot;
            #for i in 0..8
                real_parts[first${stage} + ${i * DONE * LINES}u] = v${i}.re;
                imaginary_parts[first${stage} + ${i * DONE * LINES}u] = v${i}.im;
            #end
            workgroupBarrier();
            #for i in 0..8
                v${i} = Complex(real_parts[thread + ${i * THREADS}u], imaginary_parts[thread + ${i * THREADS}u]);
            #end
        #end
    #end

    if (!item.wanted) { return; }
    #if TO == "outputs"
        // The points move up through a loop, so that the epilogue is compiled once.
        for (var point: u32 = t; point <= (p.tile_outputs1 - 1u) * p.hop1; point += ${SHARE}u) {
            write_point(item, point, v0);
            #for i in 1..8
                v${i - 1} = v${i};
            #end
        }
    #else
        #for i in 0..8
            if (t + ${i * SHARE}u < p.points_written) { write_point(item, t + ${i * SHARE}u, v${i}); }
        #end
    #end
}
