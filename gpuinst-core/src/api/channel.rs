//! Records that probes send to the tool while their kernel runs.

use std::marker::PhantomData;
use std::ops::{Deref, RangeInclusive};
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

use super::arg::{Arg, Lowered, Sender, Source};
use super::memory::Key;
use crate::runtime::channel::wire;
use crate::{Function, Launch};

/// Carries records from probes to [`Tool::at_records`](crate::Tool::at_records). A tool keeps it as a
/// field, [opens](crate::Init::open_channel) it, and passes `&channel` for a `gpuinst::Channel<T>`.
#[derive(Debug)]
pub struct Channel<T> {
    pub(crate) key: Key,
    pub(crate) is_open: AtomicBool,
    record: PhantomData<fn() -> T>,
}

impl<T> Default for Channel<T> {
    fn default() -> Self {
        Self { key: Key::new(), is_open: AtomicBool::new(false), record: PhantomData }
    }
}

impl<T> Channel<T> {
    pub(crate) fn source(&self) -> Source {
        Source::Channel { key: self.key, is_open: self.is_open.load(Ordering::Relaxed) }
    }
}

impl<T: Pod> Arg<Sender<T>> for &Channel<T> {
    fn lower(self) -> Lowered {
        Lowered(self.source())
    }
}

/// How a channel works. [`Init::open_channel`](crate::Init::open_channel) gives it, to be changed.
#[derive(Clone, Debug)]
pub struct ChannelOptions {
    pub(crate) key: Key,
    /// The least that a record has after its header.
    pub(crate) record_cells: usize,
    pub(crate) bytes: usize,
    pub(crate) readers: usize,
    pub(crate) drops: bool,
    /// The thread blocks that a trace is limited to, rising. Empty for all.
    pub(crate) blocks: Vec<RangeInclusive<u32>>,
}

impl ChannelOptions {
    pub(crate) fn new(key: Key, record_bytes: usize) -> Self {
        let readers = std::thread::available_parallelism().map_or(1, usize::from);
        let record_cells = record_bytes.div_ceil(wire::CELL_BYTES);
        Self { key, record_cells, bytes: 32 << 20, readers, drops: false, blocks: Vec::new() }
    }

    /// Its size in each context, by default 32 MiB. It is rounded down to a power of two between 8 KiB and 1 GiB.
    pub fn bytes(&mut self, bytes: usize) -> &mut Self {
        self.bytes = bytes;
        self
    }

    /// How many threads read it, by default one for each core. That is rounded down to a power of
    /// two, of at most 16 and at most one for each 8 KiB.
    pub fn readers(&mut self, readers: usize) -> &mut Self {
        self.readers = readers;
        self
    }

    /// Whether a record that finds the channel full is dropped and counted. By default its warp waits.
    pub fn drop_when_full(&mut self, drops: bool) -> &mut Self {
        self.drops = drops;
        self
    }
}

/// Some records that one launch has sent through one channel.
#[derive(Debug)]
pub struct Records<'a> {
    pub(crate) launch: &'a Launch,
    pub(crate) key: Key,
    pub(crate) cells: &'a [u64],
}

impl<'a> Records<'a> {
    /// The records, if they came through `channel`, and otherwise none. Those of a warp are in its order.
    pub fn of<T: Pod>(&self, channel: &Channel<T>) -> impl Iterator<Item = Record<'a, T>> + use<'a, T> {
        wire::records(if channel.key == self.key { self.cells } else { &[] }).map(|(header, words)| {
            let (value, tail) = words.split_at(2 * size_of::<T>().div_ceil(wire::CELL_BYTES));
            let value = bytemuck::pod_read_unaligned(&bytemuck::cast_slice(value)[..size_of::<T>()]);
            Record { block: header.block(), warp: header.warp().into(), value, tail }
        })
    }

    /// The kernel, and then each of its callees.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'a>> + use<'a> {
        self.launch.prepared().0.code.functions()
    }
}

impl Deref for Records<'_> {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        self.launch
    }
}

/// What a probe has sent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a, T> {
    /// The index of its thread block in the grid, with x running fastest.
    pub block: u32,
    /// The index of its warp in that block.
    pub warp: u32,
    /// The record itself.
    pub value: T,
    tail: &'a [u32],
}

impl<'a, T> Record<'a, T> {
    /// The values of the lanes, if it was sent with any. `V` must be the type that they had.
    pub fn lanes<V: super::arg::Scalar + Pod>(&self) -> &'a [V] {
        let whole = self.tail.len() - self.tail.len() % (size_of::<V>() / size_of::<u32>());
        bytemuck::cast_slice(&self.tail[..whole])
    }
}

/// What became of the records that one launch sent through one channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Those that the tool was given.
    pub received: u64,
    /// Those that found the channel full.
    pub dropped: u64,
    /// The bytes of those that were received, with their headers.
    pub bytes: u64,
}
