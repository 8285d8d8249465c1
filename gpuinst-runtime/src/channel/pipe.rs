//! One channel in one context.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use gpuinst_api::ChannelOptions;
use gpuinst_api::wire::{self, CELL_BYTES, DROPPED_CELL, FIRST_CELL, LIMIT_CELL, RANGES_CELL, RING_CELLS};
use gpuinst_cuda::{self as cuda, Driver, Stream};
use parking_lot::Mutex;

use super::ring::Ring;
use crate::block_memory::{self, Taken};

/// A larger copy from pageable memory may wait for the stream.
const SEND_BYTES: usize = 32 << 10;

pub struct Pipe {
    pub context_id: u64,
    /// The index of its channel among the tool's.
    pub channel: usize,
    pub handle: u64,
    pub lanes: Vec<Lane>,
    control: u64,
}

/// A ring, and how far its reader has come.
pub struct Lane {
    pub ring: Ring,
    /// What has been taken and not passed on: the start of a record.
    pub inbox: Mutex<Vec<u64>>,
    /// The position up to which records have been passed on.
    pub delivered: AtomicU64,
}

/// The number of a channel's rings, and the cells of each.
pub fn rings(options: &ChannelOptions) -> (usize, usize) {
    let bytes = 1 << options.bytes.clamp(*wire::BYTES.start(), *wire::BYTES.end()).ilog2();
    let rings = 1 << options.readers.clamp(1, wire::MOST_RINGS.min(bytes / wire::BYTES.start())).ilog2();
    (rings, bytes / rings / CELL_BYTES)
}

impl Pipe {
    pub fn open(
        driver: &dyn Driver,
        stream: Stream,
        (context_id, channel): (u64, usize),
        options: &ChannelOptions,
    ) -> Result<Self> {
        let (rings, length) = rings(options);
        let mut cells = vec![0; RANGES_CELL];
        let note = |taken| block_memory::note(|| driver.context_of(stream).ok(), taken);
        let mut lane = |index: usize| {
            let memory = driver.alloc_host(FIRST_CELL + length)?;
            note(Taken::Host(memory.cells().as_ptr() as usize));
            let address = memory.device_address() + (FIRST_CELL * CELL_BYTES) as u64;
            cells[index * RING_CELLS + LIMIT_CELL..][..2].copy_from_slice(&[length as u64, address]);
            Ok(Lane { ring: Ring::new(memory), inbox: Mutex::default(), delivered: AtomicU64::new(0) })
        };
        let lanes = (0..rings).map(&mut lane).collect::<cuda::Result<_>>()?;
        let ranges =
            options.blocks.iter().map(|range| u64::from(*range.end()) << 32 | u64::from(*range.start()));
        cells.extend(ranges.chain([u64::MAX]));

        let bytes = wire::CONTROL_CELLS * CELL_BYTES + wire::CONTROL_ALIGNMENT as usize;
        let control = driver.alloc_zeroed(bytes, stream)?;
        note(Taken::Device(control));
        let control = control.next_multiple_of(wire::CONTROL_ALIGNMENT);
        driver.write(control, bytemuck::cast_slice(&cells), stream)?;
        let handle = wire::handle(control, rings, length, options.drops, !options.blocks.is_empty());
        let handle = handle.context("its address has over 48 bits")?;
        Ok(Self { context_id, channel, handle, lanes, control })
    }

    /// The position up to which each ring has been reserved by now.
    pub fn heads(&self, driver: &dyn Driver, stream: Stream) -> cuda::Result<Vec<u64>> {
        let mut cells = vec![0_u64; self.lanes.len() * RING_CELLS];
        driver.read(self.control, bytemuck::cast_slice_mut(&mut cells), stream)?;
        Ok(cells.into_iter().step_by(RING_CELLS).collect())
    }

    /// Sets the entries of the id table from `first` on, in the order of `stream`.
    pub fn send_ids(&self, driver: &dyn Driver, stream: Stream, first: u32, ids: &[u32]) -> cuda::Result<()> {
        let start =
            self.control + (wire::ID_TABLE_CELL * CELL_BYTES + first as usize * size_of::<u32>()) as u64;
        let mut pieces = (start..).step_by(SEND_BYTES).zip(bytemuck::cast_slice(ids).chunks(SEND_BYTES));
        pieces.try_for_each(|(to, piece)| driver.send(to, piece, stream))
    }

    /// True only if all that has arrived is passed on.
    pub fn is_drained(&self) -> bool {
        self.lanes.iter().all(|lane| lane.ring.waits_at() == Some(lane.delivered.load(Ordering::Acquire)))
    }

    pub fn has_delivered(&self, heads: &[u64]) -> bool {
        self.lanes.iter().zip(heads).all(|(lane, &head)| lane.delivered.load(Ordering::Acquire) >= head)
    }

    /// The records that a finished launch has dropped. The count of its id starts again.
    pub fn take_dropped(&self, driver: &dyn Driver, stream: Stream, id: u32) -> cuda::Result<u64> {
        let address = self.control + ((DROPPED_CELL + id as usize) * CELL_BYTES) as u64;
        let mut bytes = [0; 8];
        driver.read(address, &mut bytes, stream)?;
        if bytes != [0; 8] {
            driver.write(address, &[0; 8], stream)?;
        }
        Ok(u64::from_le_bytes(bytes))
    }
}
