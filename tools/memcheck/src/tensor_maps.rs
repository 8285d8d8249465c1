//! Reads the tensor maps among a launch's arguments. `Map` of gpuinst_copy.cuh has their layout on sm_90.

use std::ops::Range;

use crate::history::POSSIBLE;

/// The GPU reads no more of a map, and cuBLAS passes no more.
const BYTES: usize = 64;
const TYPE_BYTES: [u64; 11] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// From its first element to the end of its last.
    pub addresses: Range<u64>,
    /// No fewer than a copy takes of shared memory.
    pub tile_bytes: u64,
}

/// `None` if it is no tiled map without interleaving.
fn read(bytes: &[u8]) -> Option<TensorMap> {
    let word = |index: usize| u64::from(u32::from_le_bytes(bytes.as_chunks().0[index]));
    let (address, rank, is_plain) =
        (word(0) | word(1) << 32, (word(2) >> 4 & 7) as usize + 1, word(2) >> 11 & 3 == 0);
    (POSSIBLE.contains(&address) && rank <= 5 && is_plain).then_some(())?;
    let element = *TYPE_BYTES.get((word(2) >> 7 & 15) as usize)?;
    let (mut span, mut tile_bytes) = ((word(8) + 1) * element, ((word(13) >> 24) + 1) * element);
    for axis in 1..rank {
        let stride = (word(2 + axis) | (word(7) >> (4 * (axis - 1)) & 15) << 32) * 16;
        span = span.checked_add(stride.checked_mul(word(8 + axis))?)?;
        tile_bytes *= (word(14) >> (8 * (axis - 1)) & 255) + 1;
    }
    Some(TensorMap { addresses: address..address.checked_add(span)?, tile_bytes })
}

/// All that could be one, each with its offset in constant bank 0 if the `offsets` of the arguments are known. A map is
/// aligned in the bank, and its argument need not be.
pub fn among(
    arguments: &[Vec<u8>],
    offsets: Option<&[u32]>,
) -> impl Iterator<Item = (Option<usize>, TensorMap)> {
    arguments.iter().enumerate().flat_map(move |(index, argument)| {
        let start = offsets.map(|offsets| offsets[index] as usize);
        let places = argument.windows(BYTES).enumerate().skip(start.unwrap_or(0).wrapping_neg() % BYTES);
        places.step_by(BYTES).filter_map(move |(at, bytes)| Some((start.map(|it| it + at), read(bytes)?)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_ends_with_the_last_element_of_its_last_row() {
        // 100 rows of 48 halves, 256 bytes apart, in tiles of 8 rows of 16.
        let mut words = [0_u32; 48];
        [words[17], words[18], words[19], words[24], words[25]] = [0x7f00, 6 << 7 | 1 << 4, 256 / 16, 47, 99];
        [words[29], words[30]] = [15 << 24, 7];
        let arguments = [vec![0; 8], words.iter().flat_map(|word| word.to_le_bytes()).collect()];
        let start = 0x7f00 << 32;
        let map = TensorMap { addresses: start..start + 99 * 256 + 96, tile_bytes: 8 * 32 };
        assert_eq!(Vec::from_iter(among(&arguments, None)), [(None, map.clone())]);
        let unaligned = [arguments[1][16..128].to_vec()];
        assert_eq!(Vec::from_iter(among(&unaligned, Some(&[0x210]))), [(Some(0x240), map)]);
    }
}
