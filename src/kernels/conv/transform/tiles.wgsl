// Where the items and tiles that wgnn_launch_tiles describes lie.
#param vectors, bands, channel_groups, tiles0, tiles1, phases0, phases1: divisor
#param rows, items, first_tile, tile_outputs0, tile_outputs1, outputs0, outputs1: u32

// Four channels of one row. An item that is not wanted still has coordinates that can be read.
struct Item { layer: u32, channel_group: u32, row: u32, vector: u32, wanted: bool }

fn item_of(index: u32) -> Item {
    let rest: u32 = min(index, p.items - 1u) / ${TOGETHER}u;
    let band: u32 = div_vectors(rest);
    let matrix: u32 = div_bands(band);
    let layer: u32 = div_channel_groups(matrix);
    let row: u32 = (band - matrix * p.bands) * ${TOGETHER}u + index % ${TOGETHER}u;
    return Item(layer, matrix - layer * p.channel_groups, min(row, p.rows - 1u), rest - band * p.vectors,
                index < p.items && row < p.rows);
}

// The item's place among the vectors of one point, when a row has `parts` runs of channels.
fn place_in_point(item: Item, parts: u32) -> u32 {
    return (item.channel_group * p.rows + item.row) * parts * p.vectors + item.vector;
}

// A tile by its first output.
struct Tile { image: u32, top: u32, left: u32 }

fn tile_of(item: Item) -> Tile {
    let index: u32 = p.first_tile + item.row;
    let strip: u32 = div_tiles1(index);
    let image: u32 = div_tiles0(strip);
    let down: u32 = strip - image * p.tiles0;
    let along: u32 = index - strip * p.tiles1;
    return Tile(image, down + div_phases0(down) * p.phases0 * (p.tile_outputs0 - 1u),
                along + div_phases1(along) * p.phases1 * (p.tile_outputs1 - 1u));
}

// The row in a sink that wgnn_launch_pixels bound.
fn pixel_row(item: Item, image: u32, down: u32, along: u32) -> u32 {
    return ((image * p.outputs0 + down) * p.outputs1 + along) * p.channel_groups + item.channel_group;
}
