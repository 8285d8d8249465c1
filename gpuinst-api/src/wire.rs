//! How a channel lies in memory. `gpuinst_channel.cuh` is the device's side of this.
//!
//! A channel has a ring of 64-bit cells in pinned host memory for each reader, and a control block in
//! device memory. A thread block always writes to the same ring.

use std::ops::RangeInclusive;

pub const CELL_BYTES: usize = 8;
/// The smallest holds what `send_each` can send at once.
pub const BYTES: RangeInclusive<usize> = 8 << 10..=1 << 30;
pub const MOST_RINGS: usize = 16;
pub const MOST_RANGES: usize = 1000;

/// A launch id tells whose a record is. It is reused once no more records can come.
pub const LAUNCH_IDS: u32 = 1 << ID_BITS;
const ID_BITS: u32 = 17;
const WORDS_AT: u32 = 22;
/// No launch has this id, so its records reach nobody.
pub const NO_LAUNCH: u32 = 0;
/// With this bit, a handle has the index of an entry of the id table in place of an id.
pub const IS_INDIRECT: u64 = 1 << 28;

/// A ring's memory starts with the position up to which writers may fill it, in cache lines of its own.
pub const FIRST_CELL: usize = 16;

/// In the control block each ring has these cells: first the position up to which it is reserved, and in
/// the next cache line the device's copy of its limit and its address.
pub const RING_CELLS: usize = 32;
pub const LIMIT_CELL: usize = 16;
/// Then come the chosen thread blocks, the dropped records of each launch id, and the id table with 32 bits an entry.
pub const RANGES_CELL: usize = 1024;
pub const DROPPED_CELL: usize = 2048;
pub const ID_TABLE_CELL: usize = DROPPED_CELL + LAUNCH_IDS as usize;
pub const ID_TABLE_ENTRIES: u32 = LAUNCH_IDS;
pub const CONTROL_CELLS: usize = ID_TABLE_CELL + ID_TABLE_ENTRIES as usize / 2;
pub const CONTROL_ALIGNMENT: u64 = 1 << 16;

/// What a probe gets for a channel, less the launch id in its lowest bits. `None` if the address does not fit.
pub fn handle(control: u64, rings: usize, length: usize, drops: bool, is_filtered: bool) -> Option<u64> {
    let flags = u32::from(drops) | u32::from(is_filtered) << 1 | rings.ilog2() << 2 | length.ilog2() << 6;
    let control = u32::try_from(control / CONTROL_ALIGNMENT).ok()?;
    Some(u64::from(control) << 32 | u64::from(flags << ID_BITS))
}

pub fn launch_id_of(handle: u64) -> u32 {
    handle as u32 % LAUNCH_IDS
}

/// The first cell of a record.
#[derive(Clone, Copy, Debug)]
pub struct Header(pub u64);

impl Header {
    pub fn launch_id(self) -> u32 {
        launch_id_of(self.0)
    }

    pub fn warp(self) -> u8 {
        (self.0 >> ID_BITS) as u8 % 32
    }

    pub fn block(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The 32-bit words that follow.
    pub fn words(self) -> usize {
        (self.0 as u32 >> WORDS_AT) as usize
    }

    /// The whole record's cells.
    pub fn cells(self) -> usize {
        1 + self.words().div_ceil(2)
    }
}

/// Each whole record at the start of `cells`, with the words after its header.
pub fn records(mut cells: &[u64]) -> impl Iterator<Item = (Header, &[u32])> {
    std::iter::from_fn(move || {
        let header = Header(*cells.first()?);
        let record = cells.split_off(..header.cells())?;
        Some((header, &bytemuck::cast_slice(&record[1..])[..header.words()]))
    })
}
