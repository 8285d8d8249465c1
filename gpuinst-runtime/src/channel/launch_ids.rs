//! Tells from a record's launch id which launch has sent it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpuinst_api::internal::{KernelPlan, Key};
use gpuinst_api::wire::{Header, LAUNCH_IDS};
use gpuinst_api::{Delivery, Launch, Output};
use gpuinst_cuda::{Device, Stream};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

/// Takes the records of one channel in the tool's place.
pub trait Consumer: Send + Sync {
    fn channel(&self) -> Key;
    /// A launch is about to start. Its kernel has so much static shared memory, without what the GPU reserves.
    fn begin(&self, launch: &Launch, plan: &KernelPlan, place: (&Device, Stream), static_shared_bytes: u32);
    /// Each reader thread has its own.
    fn reader(&'static self) -> Box<dyn RecordReader>;
    /// The launch has finished, and the tool has reported `out`.
    fn finished(&self, source: &Source, out: &mut Output);
    /// Nobody holds any more of its records.
    fn end(&self, source: &Source);
}

pub trait RecordReader {
    /// Whole records of one launch.
    fn read(&mut self, source: &Arc<Source>, cells: &[u64]);
    /// Stores what it has read.
    fn flush(&mut self);
}

/// A launch whose records may come. Whoever still has some of them holds it, so its end comes after them.
pub struct Source {
    pub launch: Launch,
    pub plan: Arc<KernelPlan>,
    /// For each of the tool's channels.
    pub tallies: Vec<(Key, Tally)>,
    /// Why its records may stop short. `None` once it has finished.
    pub problem: Mutex<Option<Cow<'static, str>>>,
    pub(super) consumer: Option<&'static dyn Consumer>,
}

#[derive(Default)]
pub struct Tally {
    pub received: AtomicU64,
    pub dropped: AtomicU64,
    pub bytes: AtomicU64,
}

impl Source {
    pub fn deliveries(&self) -> Vec<(Key, Delivery)> {
        let read = |(key, tally): &(Key, Tally)| {
            let mut delivery = Delivery::default();
            [delivery.received, delivery.dropped, delivery.bytes] =
                [&tally.received, &tally.dropped, &tally.bytes].map(|count| count.load(Relaxed));
            (*key, delivery)
        };
        self.tallies.iter().map(read).collect()
    }

    pub fn delivery(&self, key: Key) -> Delivery {
        self.deliveries().into_iter().find(|it| it.0 == key).map(|it| it.1).unwrap_or_default()
    }

    /// Whether one of its warps could have written `header`.
    pub fn admits(&self, header: Header) -> bool {
        let shape = &self.launch.shape;
        u64::from(header.block()) < shape.blocks() && u64::from(header.warp()) < shape.warps_in_block()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.consumer.iter().for_each(|consumer| consumer.end(self));
    }
}

#[derive(Default)]
pub struct LaunchIds(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: FxHashMap<u32, Arc<Source>>,
    /// Those that a graph node may go on sending with.
    retired: FxHashSet<u32>,
    last: u32,
}

/// Once it is dropped, records with its number are ignored.
pub struct LaunchId {
    pub number: u32,
    pub source: Arc<Source>,
    ids: &'static LaunchIds,
}

impl LaunchIds {
    /// Makes the source only if an id is free.
    pub fn issue(&'static self, source: impl FnOnce() -> Source) -> Option<LaunchId> {
        let table = &mut *self.0.lock();
        let mut numbers = (1..=LAUNCH_IDS).map(|step| (table.last + step) % LAUNCH_IDS);
        let number =
            numbers.find(|number| !table.open.contains_key(number) && !table.retired.contains(number))?;
        let source = Arc::new(source());
        table.last = number;
        table.open.insert(number, source.clone());
        Some(LaunchId { number, source, ids: self })
    }

    pub fn source(&self, number: u32) -> Option<Arc<Source>> {
        self.0.lock().open.get(&number).cloned()
    }

    pub fn any(&self) -> bool {
        !self.0.lock().open.is_empty()
    }

    /// It is never issued again.
    pub fn retire(&self, number: u32) {
        self.0.lock().retired.insert(number);
    }
}

impl Drop for LaunchId {
    fn drop(&mut self) {
        self.ids.0.lock().open.remove(&self.number);
    }
}
