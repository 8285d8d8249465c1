//! The threads that empty the rings. Each has one ring of every pipe, and none ever calls the driver.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use once_cell::sync::OnceCell;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::pipe::{Lane, Pipe};
use super::ring::Taken;
use super::tickets::Sender;
use super::wire;
use crate::runtime::tracing::Recorder;
use crate::runtime::worker::{PATIENCE, ROLE, Role};
use crate::runtime::{Runtime, reentry};
use crate::{Records, os};

/// After its last record a reader stays awake for this long, and then polls until it falls asleep.
const AWAKE: Duration = Duration::from_micros(300);
const POLL: Duration = Duration::from_micros(200);
const LINGER: Duration = Duration::from_secs(1);
/// What has been read is on disk after this long at the latest.
const FLUSH: Duration = Duration::from_millis(50);
/// Fewer cells than this are not worth a round, which takes their cache line from the writers.
const TRICKLE: u64 = 256;

pub struct Readers {
    pub pipes: RwLock<Vec<Arc<Pipe>>>,
    threads: OnceCell<Vec<Thread>>,
    is_asleep: AtomicBool,
    /// The number of the latest call of `settle`, and of the latest that each reader has served.
    asked: AtomicU64,
    served: Vec<AtomicU64>,
}

impl Readers {
    pub fn new(count: usize) -> Self {
        let served = (0..count).map(|_| AtomicU64::new(0)).collect();
        Self {
            pipes: RwLock::default(),
            threads: OnceCell::new(),
            is_asleep: false.into(),
            asked: 0.into(),
            served,
        }
    }

    pub fn wake(&self) {
        if self.is_asleep.swap(false, Ordering::Relaxed) {
            self.unpark();
        }
    }

    pub fn unpark(&self) {
        self.threads.get().into_iter().flatten().for_each(Thread::unpark);
    }

    /// Waits until all that has arrived is passed on and stored, or until `gives_up`. It takes no lock and
    /// allocates nothing, so a signal handler may call it.
    pub fn settle(&self, mut gives_up: impl FnMut() -> bool) {
        let number = self.asked.fetch_add(1, Ordering::AcqRel) + 1;
        self.unpark();
        while self.served.iter().any(|served| served.load(Ordering::Acquire) < number) && !gives_up() {
            thread::sleep(Duration::from_micros(10));
        }
    }
}

/// What a reader keeps between rounds.
#[derive(Default)]
struct Desk {
    recorder: Recorder,
    /// The senders of one batch, by ticket.
    senders: FxHashMap<u32, Option<Arc<Sender>>>,
    runs: Vec<Run>,
}

/// Records in a row that have the same ticket.
struct Run {
    ticket: u32,
    cells: Range<usize>,
    records: u64,
}

impl Runtime {
    pub(in crate::runtime) fn start_readers(&'static self) -> Result<()> {
        let readers = &self.channels.readers;
        let threads =
            (0..readers.served.len()).map(|index| os::spawn("gpuinst-reader", move || self.read(index)));
        let threads = threads.collect::<Result<_, _>>()?;
        readers.threads.get_or_init(|| threads);
        Ok(())
    }

    fn read(&self, index: usize) {
        let _inside = reentry::enter();
        ROLE.set(Role::Reader);
        let (readers, mut desk) = (&self.channels.readers, Desk::default());
        let [mut last_record, mut last_sender, mut last_flush] = [Instant::now(); 3];
        let mut watch = Watch::new();
        while !self.worker.is_stopped() {
            let asked = readers.asked.load(Ordering::Acquire);
            let is_asked = asked != readers.served[index].load(Ordering::Relaxed);
            let (pipes, mut cells) = (readers.pipes.read().clone(), 0);
            for (pipe, lane) in pipes.iter().filter_map(|pipe| Some((pipe, pipe.lanes.get(index)?))) {
                cells +=
                    self.drain(pipe, lane, if is_asked { lane.ring.length as u64 } else { 0 }, &mut desk);
            }
            let now = Instant::now();
            if is_asked || now - last_flush >= FLUSH {
                self.contain(|| self.check_trace(desk.recorder.flush(self.channels.trace.as_deref())));
                last_flush = now;
                if watch.is_stalled(pipes.iter().filter_map(|pipe| pipe.lanes.get(index))) {
                    self.switch_off("a warp has not finished its record, and holds up all later ones");
                    pipes.iter().flat_map(|pipe| &pipe.lanes).for_each(|lane| lane.ring.close());
                }
            }
            readers.served[index].store(asked, Ordering::Release);

            if cells > 0 {
                last_record = now;
                self.worker.note_records();
            }
            if now - last_record < AWAKE {
                while cells < TRICKLE && now.elapsed() < Duration::from_micros(2) {
                    thread::yield_now();
                }
                continue;
            }
            if self.channels.tickets.any() {
                last_sender = now;
            }
            let sleeps = now - last_sender > LINGER;
            readers.is_asleep.fetch_or(sleeps, Ordering::Relaxed);
            thread::park_timeout(if sleeps { FLUSH } else { POLL });
        }
    }

    /// Passes on one batch, and more while there are some and it has fewer than `wanted` cells. Gives that number.
    fn drain(&self, pipe: &Pipe, lane: &Lane, wanted: u64, desk: &mut Desk) -> u64 {
        let (inbox, mut cells) = (&mut *lane.inbox.lock(), 0);
        loop {
            let before = inbox.len();
            let taken = lane.ring.take(inbox);
            let new = (inbox.len() - before) as u64;
            if taken == Taken::Last {
                let least = self.channels.options[pipe.channel].record_cells;
                *inbox = lane.ring.salvage(inbox, |header| {
                    header.cells() > least
                        && self.sender(header.ticket(), desk).is_some_and(|it| it.admits(header))
                });
            }
            if new > 0 {
                self.pass_on(pipe, inbox, desk);
            }
            desk.senders.clear();
            let delivered = match taken {
                Taken::Part(position) | Taken::All(position) => position - inbox.len() as u64,
                Taken::Last => u64::MAX,
            };
            lane.delivered.store(delivered, Ordering::Release);
            cells += new;
            if !matches!(taken, Taken::Part(_)) || cells >= wanted {
                return cells;
            }
        }
    }

    fn sender<'a>(&self, ticket: u32, desk: &'a mut Desk) -> Option<&'a Arc<Sender>> {
        desk.senders.entry(ticket).or_insert_with(|| self.channels.tickets.sender(ticket)).as_ref()
    }

    /// Takes the whole records out of `inbox`. Once the tool is off they are dropped, so that no writer waits.
    fn pass_on(&self, pipe: &Pipe, inbox: &mut Vec<u64>, desk: &mut Desk) {
        let options = &self.channels.options[pipe.channel];
        let (mut runs, mut end, mut shortest) = (std::mem::take(&mut desk.runs), 0, usize::MAX);
        for (header, words) in wire::records(inbox) {
            let start = end;
            (end, shortest) = (end + header.cells(), shortest.min(words.len()));
            match runs.last_mut().filter(|run| run.ticket == header.ticket()) {
                Some(run) => (run.cells.end, run.records) = (end, run.records + 1),
                None => runs.push(Run { ticket: header.ticket(), cells: start..end, records: 1 }),
            }
        }
        if shortest < 2 * options.record_cells {
            self.switch_off("a kernel has overwritten the channel");
        }
        // Launches that run side by side then take turns only once in a batch.
        runs.sort_by_cached_key(|run| self.sender(run.ticket, desk).map(|sender| sender.launch.number));
        let trace = self.channels.trace.as_deref().filter(|trace| trace.key == options.key);
        for Run { ticket, cells, records } in runs.drain(..).take_while(|_| !self.host.is_off()) {
            let Some(sender) = self.sender(ticket, desk).cloned() else { continue };
            let cells = &inbox[cells];
            if let Some(trace) = trace {
                self.contain(|| self.check_trace(desk.recorder.record(trace, &sender, cells)));
            } else {
                let records = Records { launch: &sender.launch, key: options.key, cells };
                self.hook("at_records", |tool| tool.at_records(&records));
            }
            let tally = &sender.tallies[pipe.channel];
            tally.received.fetch_add(records, Ordering::Relaxed);
            tally.bytes.fetch_add(size_of_val(cells) as u64, Ordering::Relaxed);
        }
        desk.runs = runs;
        inbox.drain(..end);
    }
}

/// Looks out for a ring that has stood still at a missing cell while later ones have arrived.
struct Watch {
    delivered: u64,
    last_look: Instant,
    strikes: u32,
}

impl Watch {
    fn new() -> Self {
        Self { delivered: 0, last_look: Instant::now(), strikes: 0 }
    }

    /// Counts looks and not time, because the process may have been stopped meanwhile.
    fn is_stalled<'a>(&mut self, lanes: impl Iterator<Item = &'a Lane> + Clone) -> bool {
        if self.last_look.elapsed() < PATIENCE / 2 {
            return false;
        }
        self.last_look = Instant::now();
        let delivered =
            lanes.clone().map(|lane| lane.delivered.load(Ordering::Relaxed)).fold(0, u64::wrapping_add);
        let stands = std::mem::replace(&mut self.delivered, delivered) == delivered;
        self.strikes =
            if stands && lanes.into_iter().any(|lane| lane.ring.holds_any()) { self.strikes + 1 } else { 0 };
        self.strikes >= 4
    }
}
