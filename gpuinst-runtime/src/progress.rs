//! How the program's threads wait for the worker and for the GPU. Every wait can give up.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

/// How long the program waits for us while no launch finishes.
pub const TIMEOUT: Duration = if cfg!(test) { Duration::from_millis(500) } else { Duration::from_secs(5) };
/// The driver has no wait with a time limit, so the GPU is polled this often while somebody waits.
pub const GPU_POLL: Duration = Duration::from_micros(100);
/// A waiting thread checks its condition at least this often, even if the worker is held up.
const RECHECK: Duration = Duration::from_millis(2);

/// A kernel that sends records runs far longer than it would, so its time is divided by this. The time
/// still counts, because a kernel that spins on a flag sends records for ever.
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
        let is_sending = self.last_batch.is_some_and(|last| now - last < TIMEOUT / 5);
        let step = now - std::mem::replace(&mut self.last_look, now);
        self.elapsed += if is_sending { step / SENDING_SLOWDOWN } else { step };
        self.elapsed
    }
}

#[derive(Default)]
pub struct Progress {
    pub worker: OnceCell<Thread>,
    is_asleep: AtomicBool,
    is_stopped: AtomicBool,
    is_delivering: AtomicBool,
    /// The threads in `wait_until`.
    waiters: AtomicUsize,
    /// Goes up with each batch of results.
    delivered: AtomicU64,
    /// Goes up with each visit to all contexts that began while a thread waited.
    rounds: AtomicU64,
    /// One more than the value of `delivered` at which a wait gave up.
    given_up: AtomicU64,
    /// Goes up while records come through a channel.
    record_batches: AtomicU64,
    changed: (Mutex<()>, Condvar),
}

impl Progress {
    /// There is new work for the worker.
    pub fn wake(&self) {
        if self.is_asleep.load(Ordering::Relaxed) {
            self.unpark();
        }
    }

    fn unpark(&self) {
        self.worker.get().into_iter().for_each(Thread::unpark);
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    pub fn note_records(&self) {
        self.record_batches.fetch_add(1, Ordering::Relaxed);
    }

    pub fn stopwatch(&self) -> Stopwatch<'_> {
        let (batches, last_look, elapsed) = (&self.record_batches, Instant::now(), Duration::ZERO);
        Stopwatch { batches, seen: batches.load(Ordering::Relaxed), last_batch: None, last_look, elapsed }
    }

    /// Polls until `is_done`. False if that did not come about within `timeout`.
    pub fn poll<E>(
        &self,
        timeout: Duration,
        mut is_done: impl FnMut() -> Result<bool, E>,
    ) -> Result<bool, E> {
        let mut waited = self.stopwatch();
        while !is_done()? {
            match waited.elapsed() {
                elapsed if elapsed >= timeout => return Ok(false),
                // Most waits are shorter than the shortest sleep.
                elapsed if elapsed < GPU_POLL => thread::yield_now(),
                _ => thread::sleep(GPU_POLL),
            }
        }
        Ok(true)
    }

    /// Waits for `is_done` as long as results keep coming. A kernel may be waiting for this very thread, so it
    /// gives up when none has come for [`TIMEOUT`]. Later waits then give up at once, until a result comes.
    pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        if is_done() || ROLE.get() != Role::Program {
            return;
        }
        self.waiters.fetch_add(1, Ordering::Relaxed);
        self.unpark();
        let (mut seen, mut since) = (self.delivered.load(Ordering::Relaxed), self.stopwatch());
        while self.given_up.load(Ordering::Relaxed) != seen + 1 {
            self.changed.1.wait_for(&mut self.changed.0.lock(), RECHECK);
            if is_done() {
                break;
            }
            let delivered = self.delivered.load(Ordering::Relaxed);
            if delivered != seen || self.is_delivering.load(Ordering::Relaxed) {
                (seen, since) = (delivered, self.stopwatch());
            } else if since.elapsed() > TIMEOUT {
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

    /// Has the next wait take its full time, even if the last gave up.
    pub fn reset_timeout(&self) {
        self.given_up.store(0, Ordering::Relaxed);
    }

    /// The tool may take any time over a batch, and that does not count against a wait.
    pub fn set_delivering(&self, is_delivering: bool) {
        self.is_delivering.store(is_delivering, Ordering::Relaxed);
    }

    /// Counts a batch as progress before `release` lets the program go on.
    pub fn end_batch(&self, release: impl FnOnce()) {
        self.delivered.fetch_add(1, Ordering::Relaxed);
        release();
        self.set_delivering(false);
        self.changed.1.notify_all();
    }

    /// The worker has visited all contexts. It is about to sleep for long if it `is_idle`.
    pub fn end_round(&self, was_awaited: bool, is_idle: bool) {
        self.rounds.fetch_add(was_awaited.into(), Ordering::Release);
        self.is_asleep.store(is_idle, Ordering::Relaxed);
        self.changed.1.notify_all();
    }

    pub fn is_awaited(&self) -> bool {
        self.waiters.load(Ordering::Relaxed) > 0
    }
}
