//! One ring of a channel, as a stream of cells.
//!
//! A cell that has not arrived holds a random mark, which the reader puts back as it goes. So writers need
//! no fence, no record is seen in part, and reading takes no driver call: those wait while any thread is in
//! `cudaFree`, and fail once a kernel has faulted.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::{Relaxed, Release};

use gpuinst_api::wire::{FIRST_CELL, Header};
use gpuinst_cuda::HostBuffer;
use parking_lot::Mutex;

/// What is taken at a time stays in the reader's cache.
const BATCH_CELLS: usize = 16 << 10;
const LINE_CELLS: usize = 8;
/// No writer reaches this limit.
const UNLIMITED: u64 = u64::MAX / 2;

pub struct Ring {
    pub length: usize,
    mark: u64,
    state: Mutex<State>,
}

struct State {
    /// `None` once it is closed, because the driver frees it with its context.
    memory: Option<Box<dyn HostBuffer>>,
    /// The cells that have been taken.
    position: u64,
    /// What it held when it was closed, with marks for what never came.
    remains: Vec<u64>,
}

/// How far [`Ring::take`] came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// To this position, and more may have arrived.
    Part(u64),
    /// To this position, where the first cell is missing.
    All(u64),
    /// The ring is closed, and these were its remains.
    Last,
}

impl Ring {
    /// The length of `memory`, from [`FIRST_CELL`] on, is a power of two.
    pub fn new(memory: Box<dyn HostBuffer>) -> Self {
        let (mark, length) = (RandomState::new().hash_one(0), memory.cells().len() - FIRST_CELL);
        memory.cells().iter().for_each(|cell| cell.store(mark, Relaxed));
        memory.cells()[0].store(length as u64, Release);
        Self { length, mark, state: State { memory: Some(memory), position: 0, remains: Vec::new() }.into() }
    }

    /// Appends the cells that have arrived, and lets writers have their room again.
    pub fn take(&self, into: &mut Vec<u64>) -> Taken {
        let State { memory, position, remains } = &mut *self.state.lock();
        let Some(memory) = memory else {
            into.append(remains);
            return Taken::Last;
        };
        let (all, first) = (memory.cells(), *position as usize % self.length);
        let cells = &all[FIRST_CELL + first..][..BATCH_CELLS.min(self.length - first)];
        // These lines come from memory. A look at one cell of each has many of them on their way at once.
        let lines =
            cells.iter().step_by(LINE_CELLS).take_while(|cell| cell.load(Relaxed) != self.mark).count();
        let before = into.len();
        into.extend(cells[..cells.len().min(lines * LINE_CELLS)].iter().map(|cell| cell.load(Relaxed)));
        let count = into[before..].iter().take_while(|&&value| value != self.mark).count();
        into.truncate(before + count);
        if count > 0 {
            cells[..count].iter().for_each(|cell| cell.store(self.mark, Relaxed));
            *position += count as u64;
            all[0].store(*position + self.length as u64, Release);
        }
        if count == cells.len() { Taken::Part(*position) } else { Taken::All(*position) }
    }

    /// The position of the next cell, if that has not arrived and no reader is at work.
    pub fn waits_at(&self) -> Option<u64> {
        let State { memory, position, .. } = &*self.state.try_lock()?;
        let next = &memory.as_ref()?.cells()[FIRST_CELL + *position as usize % self.length];
        (next.load(Relaxed) == self.mark).then_some(*position)
    }

    /// Whether any cell has arrived and is not taken yet.
    pub fn holds_any(&self) -> bool {
        let state = self.state.lock();
        let mut cells = state.memory.iter().flat_map(|memory| &memory.cells()[FIRST_CELL..]);
        cells.any(|cell| cell.load(Relaxed) != self.mark)
    }

    /// Keeps what it holds for the next `take`. From now on no writer waits, and what they write is lost.
    pub fn close(&self) {
        let state = &mut *self.state.lock();
        let Some(memory) = state.memory.take() else { return };
        let (later, earlier) = memory.cells()[FIRST_CELL..].split_at(state.position as usize % self.length);
        let cells = earlier.iter().chain(later).map(|cell| cell.load(Relaxed));
        let count = self.length - cells.clone().rev().take_while(|&value| value == self.mark).count();
        state.remains = cells.take(count).collect();
        memory.cells()[0].store(UNLIMITED, Release);
    }

    /// The whole records among the last cells of a closed ring. Warps that a fault has ended leave gaps,
    /// after which the next record is found by a header that `is_plausible`.
    pub fn salvage(&self, mut cells: &[u64], mut is_plausible: impl FnMut(Header) -> bool) -> Vec<u64> {
        let mut whole = Vec::new();
        while let Some(&first) = cells.first() {
            let length = (first != self.mark && is_plausible(Header(first))).then(|| Header(first).cells());
            let Some(record) = cells.split_off(..length.unwrap_or(1)) else { break };
            if length.is_some() && !record.contains(&self.mark) {
                whole.extend(record);
            }
        }
        whole
    }
}
