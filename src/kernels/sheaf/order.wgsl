// Comparing energies exactly, whatever a driver does with NaN and subnormals. wgnn_energy_key is the host's twin.
const NOT_FINITE: u32 = 0xffffffffu;

// Increases with the value. Both zeros have one key, and all that is not finite has the highest.
fn key_of(energy: f32) -> u32 {
    let bits: u32 = bitcast<u32>(energy);
    let size: u32 = bits & 0x7fffffffu;
    return select(select(0x80000000u + size, 0x80000000u - size, bits != size), NOT_FINITE, size >= 0x7f800000u);
}

fn decay(beta: f32, energy: f32) -> f32 { return exp(-min(beta * energy, 200.0)); }
