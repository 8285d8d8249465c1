//! The table of allocations, and how the tools hear of each change to it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use gpuinst_api::{Allocation, AllocationEvent, Change, Tracking};
use gpuinst_cuda::{self as cuda, Context, Current, Device, Driver, HostBuffer, Stream};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::graph_steps::Graphs;
use super::room::Room;
use super::table::{Entry, Table};
use crate::context::Process;
use crate::launch::Switch;
use crate::leak::leak;
use crate::readback::Readback;
use crate::tool::ToolInstance;

/// The tools that have asked, each with what it has asked for.
pub type Trackers = &'static [(&'static ToolInstance, Tracking)];

pub struct Allocations {
    pub(super) driver: &'static dyn Driver,
    pub(super) process: &'static Process,
    pub(super) readback: &'static Readback,
    pub(super) switch: &'static Switch,
    pub(super) tools: Trackers,
    /// The most that any has asked for.
    pub(super) tracking: Tracking,
    /// Whether it is a block's, which shares the next four with the standing runtime's.
    pub(super) is_guest: bool,
    pub(super) table: &'static Mutex<Table>,
    pub(super) graphs: &'static Graphs,
    /// The contexts that hear of changes, by id. It is locked from before a change until all have heard.
    pub(super) listeners: &'static Mutex<FxHashMap<u64, Listener>>,
    /// Whether a listener's stream may still hold writes. It changes only while they are locked.
    has_writes: &'static AtomicBool,
    pub(super) room: Mutex<Room>,
    /// How often the tools have heard that an allocation was made or has ended.
    changes: AtomicU64,
}

/// A context that hears of changes.
pub struct Listener {
    pub tools: Trackers,
    pub handle: Context,
    pub device: Device,
    /// For the tools' writes and the guard bands. It runs no kernel, so it never waits for the program's.
    pub stream: Stream,
    /// Where several guard bands are copied to at once.
    pub staging: Option<Box<dyn HostBuffer>>,
}

/// For a change in stream order: the program's stream, with its context.
pub type Order = Option<(Context, Stream)>;

/// The right to change the table. The tools hear of all changes in their order.
pub struct Changing<'a> {
    pub allocations: &'a Allocations,
    pub listeners: MutexGuard<'a, FxHashMap<u64, Listener>>,
}

impl Allocations {
    /// `None` unless a tool has asked, or another extension `is_in_need`.
    pub fn new(
        readback: &'static Readback,
        switch: &'static Switch,
        is_in_need: bool,
        standing: Option<&Self>,
    ) -> Option<Self> {
        let tools =
            Vec::from_iter(readback.tools.iter().filter_map(|tool| Some((tool, tool.requests.tracking?))))
                .leak();
        let tracking = tools.iter().fold(Tracking::default(), |all, (_, one)| Tracking {
            guard_bytes: all.guard_bytes.max(one.guard_bytes),
            quarantine_bytes: all.quarantine_bytes.max(one.quarantine_bytes),
            has_transfers: all.has_transfers || one.has_transfers,
            has_tensors: all.has_tensors || one.has_tensors,
            has_contents: all.has_contents || one.has_contents,
        });
        let process = readback.contexts.process;
        let (table, graphs, listeners, has_writes) = match standing {
            Some(standing) => (standing.table, standing.graphs, standing.listeners, standing.has_writes),
            None => {
                let (table, graphs, listeners, has_writes) = leak(Default::default());
                (table, graphs, listeners, has_writes)
            }
        };
        let (driver, is_guest, room) = (process.driver, standing.is_some(), Mutex::default());
        let all = Self {
            driver,
            process,
            readback,
            switch,
            tools,
            tracking,
            is_guest,
            table,
            graphs,
            listeners,
            has_writes,
            room,
            changes: 0.into(),
        };
        (is_in_need || !all.tools.is_empty()).then_some(all)
    }

    /// Sorted by address.
    pub fn live(&self) -> Vec<Allocation> {
        self.table.lock().live.values().map(|entry| entry.allocation.clone()).collect()
    }

    /// Whether the program could notice a guard band, if we did not hide it.
    pub fn has_padding(&self) -> bool {
        let is_padded = |it: &Allocation| it.padding > 0 && it.kind != cuda::AllocationKind::Variable;
        self.table.lock().live.values().any(|entry| is_padded(&entry.allocation))
    }

    /// The live allocation in which `address` lies.
    pub fn holding(&self, address: u64) -> Option<Allocation> {
        let mut table = self.table.lock();
        table.overlapping(address..address.checked_add(1)?).next().map(|entry| entry.allocation.clone())
    }

    /// A framework has made the allocation at `address`.
    pub fn note_framework(&self, address: u64) {
        self.table.lock().live.entry(address).and_modify(|entry| entry.allocation.is_frameworks = true);
    }

    pub(super) fn set_writable(&self, range: Range<u64>, is_writable: bool) {
        self.table.lock().overlapping(range).for_each(|entry| entry.allocation.is_writable = is_writable);
    }

    /// Whether there are guard bands or a quarantine.
    pub(super) fn takes_memory(&self) -> bool {
        self.tracking.guard_bytes > 0 || self.tracking.quarantine_bytes > 0
    }

    pub(super) fn is_any_tool_on(&self) -> bool {
        self.tools.iter().any(|(tool, _)| !tool.is_off())
    }

    /// It counts those that the tools are about to hear of too.
    pub(super) fn changes(&self) -> u64 {
        if !self.table.lock().untold.is_empty() {
            drop(self.changing());
        }
        self.changes.load(Ordering::Acquire)
    }

    pub(super) fn next_launch(&self) -> u64 {
        self.readback.tools.next_launch()
    }

    pub(super) fn changing(&self) -> Changing<'_> {
        let changing = Changing { allocations: self, listeners: self.listeners.lock() };
        let untold = std::mem::take(&mut changing.table().untold);
        untold.iter().for_each(|allocation| changing.tell_ended(allocation, None));
        changing
    }

    /// A kernel is about to start. It must find the guard bands filled, and all that the tools have written.
    pub fn await_writes(&self) {
        if self.has_writes.load(Ordering::Acquire) || !self.table.lock().untold.is_empty() {
            self.changing().await_writes();
        }
    }
}

impl Changing<'_> {
    pub fn table(&self) -> MutexGuard<'_, Table> {
        self.allocations.table.lock()
    }

    pub fn tell(&self, allocation: &Allocation, change: Change, order: Order) {
        self.listeners.keys().for_each(|&id| self.tell_one(id, allocation, change, order));
    }

    pub fn tell_one(&self, id: u64, allocation: &Allocation, change: Change, order: Order) {
        let Allocations { driver, process, .. } = self.allocations;
        let Some(&Listener { tools, handle, ref device, stream: own, .. }) = self.listeners.get(&id) else {
            return;
        };
        let stream = order.filter(|order| order.0 == handle).map(|order| order.1);
        match stream {
            // Its writes must not overtake earlier ones to the same place.
            Some(_) => self.await_writes(),
            None => self.note_writes(),
        }
        let Ok(_current) = Current::new(*driver, handle) else { return };
        let context = gpuinst_api::Context { id, device, memory: &process.memory, stream: own };
        let next_launch = self.allocations.next_launch();
        let event = AllocationEvent { context, allocation, change, next_launch, stream };
        // A copy also fails once a kernel has faulted, and the tool is not to blame for that.
        let blame = |error| driver.is_idle(own).map_or(Ok(()), |_| Err(error));
        let is_of_contents = matches!(change, Change::Suballocated { .. } | Change::Written { .. });
        for (tool, _) in tools.iter().filter(|(_, tracking)| tracking.has_contents || !is_of_contents) {
            tool.hook("at_allocation", |it| it.at_allocation(&event).or_else(blame));
        }
        self.allocations.changes.fetch_add((!is_of_contents).into(), Ordering::Release);
    }

    pub fn note_writes(&self) {
        self.allocations.has_writes.store(true, Ordering::Release);
    }

    pub fn await_writes(&self) {
        let has_writes = &self.allocations.has_writes;
        if has_writes.load(Ordering::Acquire) {
            self.listeners.values().for_each(|listener| _ = self.await_stream(listener));
            has_writes.store(false, Ordering::Release);
        }
    }

    pub fn await_stream(&self, listener: &Listener) -> cuda::Result<()> {
        let driver = self.allocations.driver;
        let _current = Current::new(driver, listener.handle)?;
        while !driver.is_idle(listener.stream)? {
            std::thread::yield_now();
        }
        Ok(())
    }

    pub fn tell_ended(&self, allocation: &Allocation, order: Order) {
        [Change::Freed, Change::Released].into_iter().for_each(|change| self.tell(allocation, change, order));
    }

    pub fn add(&self, entry: Entry, order: Order) {
        self.table().insert(entry.clone());
        self.tell(&entry.allocation, Change::Made, order);
    }
}
