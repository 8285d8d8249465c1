//! The thread that collects finished launches' counters and hands them to the tool.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use gpuinst_results::LaunchRecord;
use gpuinst_sass::{Counters, Outside};
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::collector::Batch;
use super::context::{ContextState, Equipment, STAGING_CELLS};
use super::launches::Pending;
use super::ledger::TOOL_OFF;
use super::sampling::Sampling;
use super::{Runtime, reentry};
use crate::api::samples::Sampled;
use crate::cuda::{self, Current, HostBuffer};
use crate::engine::InPlace;
use crate::{Finished, Launch, Output, os};

/// Each poll costs the program an event and the GPU a small kernel.
const POLL: Duration = Duration::from_millis(4);
pub const QUICK_POLL: Duration = Duration::from_micros(100);
/// Waking the worker would cost a launch several microseconds, so it keeps polling for a while.
const LINGER: Duration = Duration::from_secs(2);
const SNAPSHOT: Duration = Duration::from_millis(100);
/// How long the program waits for us while no launch finishes.
pub const PATIENCE: Duration = if cfg!(test) { Duration::from_millis(500) } else { Duration::from_secs(5) };

/// A kernel that sends records runs far longer than it would, so then time counts for this much less. It
/// still counts, because one that spins on a flag sends them for ever.
const SENDING_SLOWDOWN: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    Worker,
    Reader,
}

thread_local! {
    /// A tool may call `exit` in any hook, and none of our threads can wait for itself.
    pub static ROLE: Cell<Role> = const { Cell::new(Role::Program) };
}

/// Measures how long a thread has waited for kernels.
pub struct Stopwatch<'a> {
    batches: &'a AtomicU64,
    seen: u64,
    last_batch: Option<Instant>,
    last_look: Instant,
    elapsed: Duration,
}

impl Stopwatch<'_> {
    pub fn elapsed(&mut self) -> Duration {
        let (now, batches) = (Instant::now(), self.batches.load(Ordering::Relaxed));
        if std::mem::replace(&mut self.seen, batches) != batches {
            self.last_batch = Some(now);
        }
        let is_sending = self.last_batch.is_some_and(|last| now - last < PATIENCE / 5);
        let step = now - std::mem::replace(&mut self.last_look, now);
        self.elapsed += if is_sending { step / SENDING_SLOWDOWN } else { step };
        self.elapsed
    }
}

#[derive(Default)]
pub struct Worker {
    thread: OnceCell<Thread>,
    is_asleep: AtomicBool,
    is_stopped: AtomicBool,
    is_delivering: AtomicBool,
    /// The threads in `wait_until`.
    waiters: AtomicUsize,
    /// Goes up with each batch.
    progress: AtomicU64,
    /// Goes up with each visit to all contexts that began while a thread waited.
    rounds: AtomicU64,
    /// One more than the progress at which a wait gave up.
    given_up: AtomicU64,
    /// Goes up while records come through a channel.
    batches: AtomicU64,
}

impl Worker {
    pub fn wake(&self) {
        if self.is_asleep.load(Ordering::Relaxed) {
            self.unpark();
        }
    }

    fn unpark(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    pub fn note_records(&self) {
        self.batches.fetch_add(1, Ordering::Relaxed);
    }

    pub fn stopwatch(&self) -> Stopwatch<'_> {
        let (batches, last_look) = (&self.batches, Instant::now());
        Stopwatch {
            batches,
            seen: batches.load(Ordering::Relaxed),
            last_batch: None,
            last_look,
            elapsed: Duration::ZERO,
        }
    }

    /// Waits for `is_done` as long as results keep coming. A kernel may be waiting for this very
    /// thread, so it gives up when none has come for a while, and at once until the next one does.
    pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        if is_done() || ROLE.get() != Role::Program {
            return;
        }
        self.waiters.fetch_add(1, Ordering::Relaxed);
        self.unpark();
        let (mut seen, mut since) = (self.progress.load(Ordering::Relaxed), self.stopwatch());
        while self.given_up.load(Ordering::Relaxed) != seen + 1 {
            thread::sleep(QUICK_POLL);
            if is_done() {
                break;
            }
            let progress = self.progress.load(Ordering::Relaxed);
            if progress != seen || self.is_delivering.load(Ordering::Relaxed) {
                (seen, since) = (progress, self.stopwatch());
            } else if since.elapsed() > PATIENCE {
                self.given_up.store(seen + 1, Ordering::Relaxed);
            }
        }
        self.waiters.fetch_sub(1, Ordering::Relaxed);
    }

    /// Waits until the launches that have finished by now are delivered, or for `is_done`.
    pub fn await_round(&self, is_done: impl Fn() -> bool) {
        // The next round to end may have begun already.
        let last = self.rounds.load(Ordering::Acquire) + 2;
        self.wait_until(|| is_done() || self.is_stopped() || self.rounds.load(Ordering::Acquire) >= last);
    }

    /// Has the next wait take its full time, whatever became of the last.
    pub fn hope_again(&self) {
        self.given_up.store(0, Ordering::Relaxed);
    }

    fn is_awaited(&self) -> bool {
        self.waiters.load(Ordering::Relaxed) > 0
    }
}

/// What the worker keeps between batches.
#[derive(Default)]
struct Desk {
    /// The ids in the results, by mangled name and the digest of the code.
    kernel_ids: FxHashMap<(String, u128), u32>,
    cells: Vec<u64>,
    values: Vec<u64>,
    sampled: Sampled,
}

impl Runtime {
    pub(super) fn start_worker(&'static self) -> Result<()> {
        let thread = os::spawn("gpuinst", || self.work())?;
        self.worker.thread.get_or_init(|| thread);
        Ok(())
    }

    fn work(&self) {
        let _inside = reentry::enter();
        ROLE.set(Role::Worker);
        self.engine.in_place().into_iter().for_each(InPlace::adopt_thread);
        let (worker, mut desk) = (&self.worker, Desk::default());
        let (mut last_busy, mut last_snapshot) = (Instant::now(), Instant::now());
        while !worker.is_stopped() {
            let is_awaited = worker.is_awaited();
            for context in self.open_contexts().iter().filter(|c| c.outstanding.load(Ordering::Relaxed) > 0) {
                self.contain(|| {
                    self.serve(context, &mut desk).unwrap_or_else(|error| self.fail(context, &error))
                });
                worker.is_delivering.store(false, Ordering::Relaxed);
                last_busy = Instant::now();
            }
            worker.rounds.fetch_add(is_awaited.into(), Ordering::Release);
            if last_snapshot.elapsed() >= SNAPSHOT {
                last_snapshot = Instant::now();
                self.sink.snapshot(|| self.ledger.account());
            }
            let is_idle = last_busy.elapsed() > LINGER;
            worker.is_asleep.store(is_idle, Ordering::Relaxed);
            thread::park_timeout(if worker.is_awaited() {
                QUICK_POLL
            } else if is_idle {
                SNAPSHOT
            } else {
                POLL
            });
        }
    }

    fn serve(&self, context: &ContextState, desk: &mut Desk) -> cuda::Result<()> {
        let Ok(equipment) = context.equipment() else { return Ok(()) };
        let staging = equipment.staging.lock();
        if context.equipment().is_err() {
            return Ok(());
        }
        let _current = Current::new(self.driver, context.handle)?;
        let finished =
            context.streams.take_finished(self.driver, &self.captures, self.worker.is_awaited())?;
        if let Some(sampling) = &self.sampling {
            finished
                .iter()
                .for_each(|pending| self.serve_sampled(sampling, (context, equipment), pending, desk));
            return Ok(());
        }
        let mut finished = finished.into_iter().peekable();
        while finished.peek().is_some() {
            let (mut batch, mut taken) = (Batch::default(), Vec::new());
            while let Some(next) = finished.next_if(|next| batch.cells() + next.loan.cells() <= STAGING_CELLS)
            {
                taken.push((batch.add(&next.loan), next));
            }
            let collected =
                self.collect(context, equipment, &batch, &**staging, &mut desk.cells).and_then(|()| {
                    self.worker.is_delivering.store(true, Ordering::Relaxed);
                    let launches =
                        taken.iter().flat_map(|(_, pending)| pending.results()).map(|result| result.0);
                    self.await_records((context, equipment), launches)
                        .unwrap_or_else(|error| self.fail(context, &error));
                    context.equipment()
                });
            if let Err(reason) = collected {
                let lost: Vec<Pending> = taken.into_iter().map(|entry| entry.1).chain(finished).collect();
                self.lose(context, lost, reason);
                return Ok(());
            }
            let mut count = 0;
            for (start, pending) in taken {
                for (launch, first, loan) in pending.results() {
                    let cells = start + first..start + first + loan.cells();
                    if !self.contain(|| self.deliver(equipment, launch, cells, loan.buffer_cells, desk)) {
                        self.ledger.lose(TOOL_OFF, launch);
                    }
                }
                count += pending.launches.weight();
            }
            self.check_bands_in_turn(context);
            self.end_batch(context, count);
        }
        Ok(())
    }

    fn serve_sampled(
        &self,
        sampling: &Sampling,
        (context, equipment): (&ContextState, &Equipment),
        pending: &Pending,
        desk: &mut Desk,
    ) {
        let launches = pending.results().map(|result| result.0);
        match self.take_samples(sampling, context, pending) {
            Ok(all) => launches.zip(all).for_each(|(launch, sampled)| {
                self.worker.is_delivering.store(true, Ordering::Relaxed);
                desk.sampled = sampled;
                if !self.contain(|| self.deliver(equipment, launch, 0..0, 0, desk)) {
                    self.ledger.lose(TOOL_OFF, launch);
                }
            }),
            Err(error) => launches.for_each(|launch| self.ledger.lose(&format!("{error:#}"), launch)),
        }
        self.end_batch(context, pending.launches.weight());
    }

    fn end_batch(&self, context: &ContextState, weight: usize) {
        self.flush_trace();
        self.sink.flush();
        self.worker.progress.fetch_add(1, Ordering::Relaxed);
        context.outstanding.fetch_sub(weight, Ordering::Release);
        self.worker.is_delivering.store(false, Ordering::Relaxed);
    }

    /// Fills `cells` with the sums of `batch`, or says why the context gives no more results.
    fn collect<'a>(
        &self,
        context: &'a ContextState,
        equipment: &Equipment,
        batch: &Batch,
        staging: &dyn HostBuffer,
        cells: &mut Vec<u64>,
    ) -> Result<(), &'a str> {
        let launched =
            batch.launch(self.driver, equipment.collector, staging.device_address(), equipment.stream);
        let mut is_done = launched.map(|_| false);
        // The program's kernels may keep ours from starting for any length of time.
        while is_done == Ok(false) {
            thread::sleep(QUICK_POLL);
            context.equipment()?;
            is_done = self.driver.is_idle(equipment.stream);
        }
        is_done.err().inspect(|error| self.fail(context, error));
        context.equipment()?;
        cells.clear();
        staging.read(0..batch.cells(), cells);
        Ok(())
    }

    /// Hands one launch, whose results are in `cells` and end with those of its buffers, to the tool.
    fn deliver(
        &self,
        equipment: &Equipment,
        launch: &Launch,
        cells: Range<usize>,
        buffer_cells: usize,
        desk: &mut Desk,
    ) {
        let (prepared, instrumented) = launch.prepared();
        let lose = |reason| self.ledger.lose(reason, launch);
        let (slots, buffers) = desk.cells[cells.clone()].split_at(cells.len() - buffer_cells);
        let sums = &slots[(instrumented.slot_count() - prepared.needs.sum_slots) as usize..];
        desk.values.clear();
        desk.values.extend(instrumented.slots().iter().map(|&slot| slots[slot as usize]));
        let values = &desk.values[..];
        if values.get(Counters::ENTRY).is_some_and(|&warps| warps < launch.shape.warps()) {
            return lose("not all of its warps ran the instrumented code to its end");
        }

        prepared.tuning.observe(values);

        let mut out = Output::default();
        let (counting, sampled) = (self.settings.counting, &desk.sampled);
        let finished = Finished { launch, prepared, counting, values, sums, buffers, sampled };
        if self.hook("after_launch", |tool| tool.after_launch(&finished, &mut out)).is_none() {
            return lose(TOOL_OFF);
        }
        self.account_for_records(launch, &mut out);
        let unseen = match prepared.code.kernel.outside() {
            Outside::Nothing | Outside::Assert => None,
            Outside::Driver => Some("it may call the driver's code, such as printf or malloc"),
            Outside::Pointers => Some("it may call separately compiled functions through pointers"),
        };
        unseen.inspect(|reason| self.ledger.partial.note(reason, launch));

        let kernel = prepared.record.get_or_init(|| {
            let next = desk.kernel_ids.len() as u32;
            let id = *desk
                .kernel_ids
                .entry((launch.mangled_name().into(), prepared.code.image.digest))
                .or_insert(next);
            gpuinst_results::Kernel { id, name: launch.name().into(), mangled: launch.mangled_name().into() }
        });
        let weighted = prepared.weights.iter().zip(values).map(|(weight, value)| weight * value);
        let record = LaunchRecord {
            number: launch.number,
            kernel: kernel.id,
            device: equipment.device.ordinal,
            grid: launch.shape.grid,
            block: launch.shape.block,
            shared_bytes: launch.shape.shared_bytes,
            graph: launch.is_graph_node,
            instructions: weighted.reduce(|sum, part| sum + part),
        };
        self.sink.launch(&gpuinst_results::Launch {
            record,
            kernel,
            caller: launch.caller(),
            tables: &out.tables,
        });
    }
}
