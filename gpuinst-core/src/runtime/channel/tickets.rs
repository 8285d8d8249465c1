//! Tells from a record's ticket which launch has sent it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpuinst_results::record;
use gpuinst_results::trace::Ending;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::wire::{Header, TICKETS};
use crate::api::memory::Key;
use crate::runtime::tracing::TraceFile;
use crate::{Delivery, Launch};

/// A launch whose records may come. Whoever still has some of them holds it, so its end is stored after them.
pub struct Sender {
    pub launch: Launch,
    /// For each of the tool's channels.
    pub tallies: Vec<Tally>,
    /// Why its records may stop short. `None` once it has finished.
    pub problem: Mutex<Option<String>>,
    trace: Option<Arc<TraceFile>>,
}

pub struct Tally {
    key: Key,
    pub received: AtomicU64,
    pub dropped: AtomicU64,
    pub bytes: AtomicU64,
}

impl Sender {
    pub fn new(launch: Launch, channels: impl Iterator<Item = Key>, trace: Option<Arc<TraceFile>>) -> Self {
        let tallies = channels
            .map(|key| Tally { key, received: 0.into(), dropped: 0.into(), bytes: 0.into() })
            .collect();
        Self { launch, tallies, problem: Some("it did not run under the tool".into()).into(), trace }
    }

    pub fn delivery(&self, key: Key) -> Delivery {
        let tally = self.tallies.iter().find(|tally| tally.key == key);
        let read = |it: &Tally| Delivery {
            received: it.received.load(Relaxed),
            dropped: it.dropped.load(Relaxed),
            bytes: it.bytes.load(Relaxed),
        };
        tally.map(read).unwrap_or_default()
    }

    /// Whether one of its warps could have written `header`.
    pub fn admits(&self, header: Header) -> bool {
        let shape = &self.launch.shape;
        u64::from(header.block()) < shape.blocks() && u64::from(header.warp()) < shape.warps_in_block()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(trace) = &self.trace {
            let Delivery { received: events, dropped, .. } = self.delivery(trace.key);
            trace.ending(&record!(Ending {
                launch: self.launch.number,
                events,
                dropped,
                problem: self.problem.get_mut().take(),
            }));
        }
    }
}

#[derive(Default)]
pub struct Tickets(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: FxHashMap<u32, Arc<Sender>>,
    /// Those that a graph node may go on sending with.
    barred: FxHashSet<u32>,
    last: u32,
}

/// Once it is dropped, records with its number are ignored.
pub struct Ticket {
    pub number: u32,
    pub sender: Arc<Sender>,
    tickets: Arc<Tickets>,
}

impl Tickets {
    /// Makes the sender only if a ticket is free.
    pub fn issue(self: &Arc<Self>, sender: impl FnOnce() -> Sender) -> Option<Ticket> {
        let table = &mut *self.0.lock();
        let mut numbers = (1..=TICKETS).map(|step| (table.last + step) % TICKETS);
        let number =
            numbers.find(|number| !table.open.contains_key(number) && !table.barred.contains(number))?;
        let sender = Arc::new(sender());
        table.last = number;
        table.open.insert(number, sender.clone());
        Some(Ticket { number, sender, tickets: self.clone() })
    }

    pub fn sender(&self, number: u32) -> Option<Arc<Sender>> {
        self.0.lock().open.get(&number).cloned()
    }

    pub fn any(&self) -> bool {
        !self.0.lock().open.is_empty()
    }

    /// It is never issued again.
    pub fn bar(&self, number: u32) {
        self.0.lock().barred.insert(number);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.tickets.0.lock().open.remove(&self.number);
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ticket {}", self.number)
    }
}
