//! Tells from a record's launch id which launch has sent it.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use gpuinst_api::internal::{KernelPlan, Key};
use gpuinst_api::wire::{Header, LAUNCH_IDS, NO_LAUNCH};
use gpuinst_api::{Delivery, Launch, Output};
use gpuinst_cuda::{Device, Stream};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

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

/// Makes the sources of a replay's nodes, which it knows by their index among those that have an id.
pub type MakeSource = Box<dyn Fn(usize) -> Source + Send + Sync>;

/// Few nodes ever send a record, so a source is made only with the first.
#[derive(Default)]
struct ReplaySources {
    make: OnceLock<MakeSource>,
    made: Mutex<FxHashMap<usize, Arc<Source>>>,
}

#[derive(Clone)]
enum Holder {
    Launch(Arc<Source>),
    Node(Arc<ReplaySources>, u32),
}

#[derive(Default)]
struct Slot {
    holder: Option<Holder>,
    /// Whether a graph node may go on sending with this id.
    is_retired: bool,
}

type Slots = &'static [Mutex<Slot>];

/// Those of tools whose blocks have ended. They take megabytes, and cannot be freed while a late launch may hold one.
static SPARE: Mutex<Vec<Slots>> = Mutex::new(Vec::new());

/// Each id has a lock of its own. The signal handler waits for the readers, so they must not need one that the
/// interrupted thread holds.
pub struct LaunchIds {
    slots: Slots,
    last: AtomicU32,
    open: AtomicUsize,
}

/// Once it is dropped, records with its number are ignored.
pub struct LaunchId {
    pub number: u32,
    pub source: Arc<Source>,
    ids: &'static LaunchIds,
}

/// The same for the nodes of one replay.
pub struct ReplayIds {
    pub numbers: Vec<u32>,
    sources: Arc<ReplaySources>,
    ids: &'static LaunchIds,
}

impl LaunchIds {
    pub fn new(are_needed: bool) -> Self {
        let new = || &*Vec::from_iter((0..LAUNCH_IDS).map(|_| Mutex::default())).leak();
        let slots = if are_needed { SPARE.lock().pop().unwrap_or_else(new) } else { &[] };
        Self { slots, last: NO_LAUNCH.into(), open: 0.into() }
    }

    /// Leaves the slots to a later tool, which passes over those that are still taken.
    pub fn end(&self) {
        SPARE.lock().extend((!self.slots.is_empty()).then_some(self.slots));
    }

    /// The next id that is free, with its place for a holder.
    fn take(&self) -> Option<(u32, MutexGuard<'_, Slot>)> {
        let numbers = (0..LAUNCH_IDS).map(|_| self.last.fetch_add(1, Relaxed).wrapping_add(1) % LAUNCH_IDS);
        let mut slots = numbers.filter(|&it| it != NO_LAUNCH).map(|it| (it, self.slots[it as usize].lock()));
        slots
            .find(|(_, slot)| slot.holder.is_none() && !slot.is_retired)
            .inspect(|_| _ = self.open.fetch_add(1, Relaxed))
    }

    fn release(&self, numbers: &[u32]) {
        // A source is dropped after its slot is unlocked.
        numbers.iter().map(|&number| self.slots[number as usize].lock().holder.take()).for_each(drop);
        self.open.fetch_sub(numbers.len(), Relaxed);
    }

    /// Makes the source only if an id is free.
    pub fn issue(&'static self, source: impl FnOnce() -> Source) -> Option<LaunchId> {
        let (number, mut slot) = self.take()?;
        let source = Arc::new(source());
        slot.holder = Some(Holder::Launch(source.clone()));
        Some(LaunchId { number, source, ids: self })
    }

    /// `None` if too few are free.
    pub fn issue_for_replay(&'static self, nodes: usize) -> Option<ReplayIds> {
        let mut ids = ReplayIds { numbers: Vec::with_capacity(nodes), sources: Arc::default(), ids: self };
        for index in 0..nodes as u32 {
            let (number, mut slot) = self.take()?;
            slot.holder = Some(Holder::Node(ids.sources.clone(), index));
            ids.numbers.push(number);
        }
        Some(ids)
    }

    pub fn source(&self, number: u32) -> Option<Arc<Source>> {
        let holder = self.slots[number as usize].lock().holder.clone()?;
        match holder {
            Holder::Launch(source) => Some(source),
            Holder::Node(sources, index) => {
                let (make, index) = (sources.make.get()?, index as usize);
                Some(sources.made.lock().entry(index).or_insert_with(|| make(index).into()).clone())
            }
        }
    }

    pub fn any(&self) -> bool {
        self.open.load(Relaxed) > 0
    }

    /// It is never issued again.
    pub fn retire(&self, number: u32) {
        self.slots[number as usize].lock().is_retired = true;
    }
}

impl Drop for LaunchId {
    fn drop(&mut self) {
        self.ids.release(&[self.number]);
    }
}

impl ReplayIds {
    /// Before the replay starts.
    pub fn open(&self, make: MakeSource) {
        self.sources.make.get_or_init(|| make);
    }

    /// The nodes that have sent records, by their launch numbers.
    pub fn heard(&self) -> FxHashMap<u64, Arc<Source>> {
        self.sources.made.lock().values().map(|source| (source.launch.number, source.clone())).collect()
    }
}

impl Drop for ReplayIds {
    fn drop(&mut self) {
        self.ids.release(&self.numbers);
    }
}
