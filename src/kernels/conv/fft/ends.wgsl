// Where a line of a Fourier transform comes FROM and goes TO.
// There is no inverse transform as such: the forward transform of a conjugated spectrum is the real signal again.
#include kernels/conv/transform/tiles
#param point_stride, layer_stride, points_written: u32

struct Complex { re: vec4f, im: vec4f }

#if FROM == "samples"
    #include kernels/conv/transform/samples
    fn read_point(item: Item, point: u32) -> Complex {
        return Complex(sample_of(item, tile_of(item), item.layer, point), vec4f(0.0));
    }
#elif FROM == "taps"
    // The scale of the way back is applied here, where it costs least.
    #include kernels/conv/transform/taps
    #param scale: f32
    fn read_point(item: Item, point: u32) -> Complex {
        return Complex(p.scale * tap_of(item, item.layer, point), vec4f(0.0));
    }
#elif FROM == "spectra"
    #input source: vec4f
    #param points_read: u32
    fn read_point(item: Item, point: u32) -> Complex {
        let wanted: bool = point < p.points_read;
        let at: u32 = item.layer * p.layer_stride + select(0u, point, wanted) * p.point_stride + place_in_point(item, 2u);
        return Complex(select(vec4f(0.0), source[at], wanted), select(vec4f(0.0), source[at + p.vectors], wanted));
    }
#else
    // The spectrum of a real line, of which the upper half is the lower one's conjugate, backwards.
    #input source: vec4f
    #param hop0: u32
    fn read_point(item: Item, point: u32) -> Complex {
        let mirrored: bool = point > ${LENGTH / 2}u;
        let at: u32 = item.layer * p.hop0 * p.layer_stride + select(point, ${LENGTH}u - point, mirrored) * p.point_stride +
                      place_in_point(item, 2u);
        return Complex(source[at], source[at + p.vectors] * select(1.0, -1.0, mirrored));
    }
#end

#if TO == "spectra"
    #output spectra: vec4f
    fn write_point(item: Item, point: u32, v: Complex) {
        let at: u32 = item.layer * p.layer_stride + point * p.point_stride + place_in_point(item, 2u);
        spectra[at] = v.re;
        spectra[at + p.vectors] = v.im;
    }
#elif TO == "matrices"
    // The real matrix that takes a row (re, im) of X to that of conj(X) W. Correlation needs X conj(W), and its
    // conjugate is what the way back starts from.
    #output spectra: vec4f
    fn write_point(item: Item, point: u32, v: Complex) {
        let part: u32 = p.rows * 2u * p.vectors;
        let at: u32 = 2u * (item.layer * p.layer_stride + point * p.point_stride) + item.channel_group * part +
                      place_in_point(item, 2u);
        spectra[at] = v.re;
        spectra[at + p.vectors] = v.im;
        spectra[at + part] = v.im;
        spectra[at + part + p.vectors] = -v.re;
    }
#else
    #include kernels/tensor/sink
    #param hop1: divisor
    fn write_point(item: Item, point: u32, v: Complex) {
        let tile: Tile = tile_of(item);
        let index: u32 = div_hop1(point);
        // Compared before they are multiplied, which could overflow.
        let inside: bool = tile.top < p.outputs0 && item.layer <= div_phases0(p.outputs0 - 1u - tile.top) &&
                           tile.left < p.outputs1 && index <= div_phases1(p.outputs1 - 1u - tile.left);
        if (inside && index * p.hop1 == point) {
            let row: u32 = pixel_row(item, tile.image, tile.top + item.layer * p.phases0, tile.left + index * p.phases1);
            emit(row, item.vector * 4u, v.re);
        }
    }
#end
