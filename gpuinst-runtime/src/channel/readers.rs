//! The threads that empty the rings. Each has one ring of every pipe, and none ever calls the driver.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gpuinst_api::{Records, wire};
use once_cell::sync::OnceCell;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::launch_ids::{Consumer, LaunchIds, RecordReader, Source};
use super::pipe::{self, Lane, Pipe};
use super::ring::Taken;
use crate::progress::{Progress, ROLE, Role, TIMEOUT};
use crate::reentry;
use crate::tool::ToolInstance;

/// After its last record a reader stays awake for this long, and then polls until it falls asleep.
const AWAKE: Duration = Duration::from_micros(300);
const POLL: Duration = Duration::from_micros(200);
const LINGER: Duration = Duration::from_secs(1);
/// What has been read is on disk after this long at the latest.
const FLUSH: Duration = Duration::from_millis(50);
/// Fewer cells than this are not worth a round, which takes their cache line from the writers.
const TRICKLE: u64 = 256;

pub struct Readers {
    pub ids: LaunchIds,
    pub consumer: OnceCell<&'static dyn Consumer>,
    tool: &'static ToolInstance,
    progress: &'static Progress,
    pub pipes: RwLock<Vec<Arc<Pipe>>>,
    threads: OnceCell<Vec<Thread>>,
    is_asleep: AtomicBool,
    has_ended: AtomicBool,
    /// The number of the latest call of `flush`, and of the latest that each reader has served.
    asked: AtomicU64,
    served: Vec<AtomicU64>,
}

impl Readers {
    pub fn new(tool: &'static ToolInstance, progress: &'static Progress) -> Self {
        let count = tool.requests.channels.iter().map(|options| pipe::rings(options).0).max().unwrap_or(0);
        let served = (0..count).map(|_| AtomicU64::new(0)).collect();
        Self {
            ids: LaunchIds::new(count > 0),
            consumer: OnceCell::new(),
            tool,
            progress,
            pipes: RwLock::default(),
            threads: OnceCell::new(),
            is_asleep: false.into(),
            has_ended: false.into(),
            asked: 0.into(),
            served,
        }
    }

    pub fn wake(&self) {
        if self.is_asleep.swap(false, Ordering::Relaxed) {
            self.unpark();
        }
    }

    /// Has the threads end.
    pub fn end(&self) {
        if !self.has_ended.swap(true, Ordering::Relaxed) {
            self.ids.end();
        }
        self.unpark();
    }

    pub fn unpark(&self) {
        self.threads.get().into_iter().flatten().for_each(Thread::unpark);
    }

    /// Waits until all that has arrived is passed on and stored, or until `gives_up`. It takes no lock and
    /// allocates nothing, so a signal handler may call it.
    pub fn flush(&self, mut gives_up: impl FnMut() -> bool) {
        let number = self.asked.fetch_add(1, Ordering::AcqRel) + 1;
        self.unpark();
        while self.served.iter().any(|served| served.load(Ordering::Acquire) < number) && !gives_up() {
            // A signal handler waits here too, and may not take the lock of a condition variable.
            thread::sleep(Duration::from_micros(10));
        }
    }
}

/// What a reader keeps between rounds.
#[derive(Default)]
struct Scratch {
    reader: Option<Box<dyn RecordReader>>,
    /// The sources of one batch, by launch id.
    sources: FxHashMap<u32, Option<Arc<Source>>>,
    runs: Vec<Run>,
}

/// Records in a row that have the same launch id.
struct Run {
    id: u32,
    cells: Range<usize>,
    records: u64,
}

impl Readers {
    pub fn start(&'static self) -> std::io::Result<()> {
        let threads =
            (0..self.served.len()).map(|index| gpuinst_os::spawn("gpuinst-reader", move || self.read(index)));
        let threads = threads.collect::<Result<_, _>>()?;
        self.threads.get_or_init(|| threads);
        Ok(())
    }

    fn read(&self, index: usize) {
        let _inside = reentry::enter();
        ROLE.set(Role::Reader);
        let mut scratch = Scratch { reader: self.consumer.get().map(|it| it.reader()), ..Scratch::default() };
        let [mut last_record, mut last_source, mut last_flush] = [Instant::now(); 3];
        let mut detector = StallDetector { delivered: 0, last_look: Instant::now(), strikes: 0 };
        while !self.progress.is_stopped() && !self.has_ended.load(Ordering::Relaxed) {
            let asked = self.asked.load(Ordering::Acquire);
            let is_asked = asked != self.served[index].load(Ordering::Relaxed);
            let (pipes, mut cells) = (self.pipes.read().clone(), 0);
            for (pipe, lane) in pipes.iter().filter_map(|pipe| Some((pipe, pipe.lanes.get(index)?))) {
                cells +=
                    self.drain(pipe, lane, if is_asked { lane.ring.length as u64 } else { 0 }, &mut scratch);
            }
            let now = Instant::now();
            if is_asked || now - last_flush >= FLUSH {
                scratch.reader.iter_mut().for_each(|reader| _ = self.tool.contain(|| reader.flush()));
                last_flush = now;
                if detector.is_stalled(pipes.iter().filter_map(|pipe| pipe.lanes.get(index))) {
                    self.tool.switch_off("a warp has not finished its record, and holds up all later ones");
                    pipes.iter().flat_map(|pipe| &pipe.lanes).for_each(|lane| lane.ring.close());
                }
            }
            self.served[index].store(asked, Ordering::Release);

            if cells > 0 {
                last_record = now;
                self.progress.note_records();
            }
            if now - last_record < AWAKE {
                while cells < TRICKLE && now.elapsed() < Duration::from_micros(2) {
                    thread::yield_now();
                }
                continue;
            }
            if self.ids.any() {
                last_source = now;
            }
            let sleeps = now - last_source > LINGER;
            self.is_asleep.fetch_or(sleeps, Ordering::Relaxed);
            thread::park_timeout(if sleeps { FLUSH } else { POLL });
        }
        self.served[index].store(u64::MAX, Ordering::Release);
    }

    /// Passes on one batch, and more while there are some and it has fewer than `wanted` cells. Gives that number.
    fn drain(&self, pipe: &Pipe, lane: &Lane, wanted: u64, scratch: &mut Scratch) -> u64 {
        let (inbox, mut cells) = (&mut *lane.inbox.lock(), 0);
        loop {
            let before = inbox.len();
            let taken = lane.ring.take(inbox);
            let new = (inbox.len() - before) as u64;
            if taken == Taken::Last {
                let least = self.tool.requests.channels[pipe.channel].record_cells;
                *inbox = lane.ring.salvage(inbox, |header| {
                    header.cells() > least
                        && self.source(header.launch_id(), scratch).is_some_and(|it| it.admits(header))
                });
            }
            if new > 0 {
                self.deliver(pipe, inbox, scratch);
            }
            scratch.sources.clear();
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

    fn source<'a>(&self, id: u32, scratch: &'a mut Scratch) -> Option<&'a Arc<Source>> {
        scratch.sources.entry(id).or_insert_with(|| self.ids.source(id)).as_ref()
    }

    /// Takes the whole records out of `inbox`. Once the tool is off they are dropped, so that no writer waits.
    fn deliver(&self, pipe: &Pipe, inbox: &mut Vec<u64>, scratch: &mut Scratch) {
        let options = &self.tool.requests.channels[pipe.channel];
        let (mut runs, mut end, mut shortest) = (std::mem::take(&mut scratch.runs), 0, usize::MAX);
        for (header, words) in wire::records(inbox) {
            let start = end;
            (end, shortest) = (end + header.cells(), shortest.min(words.len()));
            match runs.last_mut().filter(|run| run.id == header.launch_id()) {
                Some(run) => (run.cells.end, run.records) = (end, run.records + 1),
                None => runs.push(Run { id: header.launch_id(), cells: start..end, records: 1 }),
            }
        }
        if shortest < 2 * options.record_cells {
            self.tool.switch_off("a kernel has overwritten the channel");
        }
        // The records of launches that run side by side are then passed on one launch at a time.
        runs.sort_by_cached_key(|run| self.source(run.id, scratch).map(|source| source.launch.number));
        let is_consumed = self.consumer.get().is_some_and(|consumer| consumer.channel() == options.key);
        for Run { id, cells, records } in runs.drain(..).take_while(|_| !self.tool.is_off()) {
            let Some(source) = self.source(id, scratch).cloned() else { continue };
            let cells = &inbox[cells];
            if let Some(reader) = scratch.reader.as_mut().filter(|_| is_consumed) {
                self.tool.contain(|| reader.read(&source, cells));
            } else {
                let records =
                    Records { launch: &source.launch, code: &source.plan.code, key: options.key, cells };
                self.tool.hook("at_records", |tool| tool.at_records(&records));
            }
            let (_, tally) = &source.tallies[pipe.channel];
            tally.received.fetch_add(records, Ordering::Relaxed);
            tally.bytes.fetch_add(size_of_val(cells) as u64, Ordering::Relaxed);
        }
        scratch.runs = runs;
        inbox.drain(..end);
    }
}

/// Looks out for a ring that has stood still at a missing cell while later ones have arrived.
struct StallDetector {
    delivered: u64,
    last_look: Instant,
    strikes: u32,
}

impl StallDetector {
    /// Counts checks and not time, because the process may have been stopped meanwhile.
    fn is_stalled<'a>(&mut self, lanes: impl Iterator<Item = &'a Lane> + Clone) -> bool {
        if self.last_look.elapsed() < TIMEOUT / 2 {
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
