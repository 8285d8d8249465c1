//! The launch barrier: keeps the program's other threads from giving the GPU work while one needs it idle.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A pause outlasts this only if the GPU's queue is full, and what fills it may be waiting for the call that is held back.
const LONGEST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 500 } else { 100 });

thread_local! {
    /// The calls that this thread is inside. Its address tells the thread from all others.
    static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
    /// The thread that this one works for.
    static HOLDER: Cell<Option<usize>> = const { Cell::new(None) };
}

fn this_thread() -> usize {
    HOLDER.get().unwrap_or_else(|| OWN_CALLS.with(|calls| calls.as_ptr() as usize))
}

/// Entering and leaving take no lock while it is open.
#[derive(Default)]
pub struct Barrier {
    /// The driver calls in progress that give the GPU work.
    inside: AtomicUsize,
    /// Whether `closed_by` has a thread. It changes only while that is locked.
    is_closed: AtomicBool,
    /// The copies and memsets in progress, which only a pause holds back.
    transfers: AtomicUsize,
    is_paused: AtomicBool,
    closed_by: Mutex<Option<usize>>,
    changed: Condvar,
}

/// One driver call in progress. It is dropped on the thread that made it.
pub struct Inside(&'static Barrier);

/// While it lives, no other thread's call is in progress or can start.
pub struct Closed<'a>(Option<&'a Barrier>);

/// One copy or memset in progress.
pub struct Transfer(&'static Barrier);

/// While it lives, no other thread puts work between the calls that this one makes.
pub struct Pause(&'static Barrier);

impl Barrier {
    #[inline]
    pub fn enter(&'static self) -> Inside {
        // Either this thread sees that it is closed, or the one that closes it sees this call.
        self.inside.fetch_add(1, SeqCst);
        if self.is_closed.load(SeqCst) {
            self.await_opening();
        }
        self.await_pause();
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        Inside(self)
    }

    #[cold]
    fn await_opening(&self) {
        let mut closed_by = self.closed_by.lock();
        self.inside.fetch_sub(1, SeqCst);
        self.changed.notify_all();
        self.changed.wait_while(&mut closed_by, |it| it.is_some_and(|it| it != this_thread()));
        self.inside.fetch_add(1, SeqCst);
    }

    pub fn enter_transfer(&'static self) -> Transfer {
        self.transfers.fetch_add(1, SeqCst);
        self.await_pause();
        Transfer(self)
    }

    /// For a few calls in a row. It does not wait, and gives `None` if another thread's call is in progress.
    pub fn pause(&'static self) -> Option<Pause> {
        let pause = (!self.is_paused.swap(true, SeqCst)).then(|| Pause(self))?;
        (self.inside.load(SeqCst) == OWN_CALLS.get() && self.transfers.load(SeqCst) == 0).then_some(pause)
    }

    #[inline]
    fn await_pause(&self) {
        let mut since = None;
        while self.is_paused.load(SeqCst) && since.get_or_insert_with(Instant::now).elapsed() < LONGEST_PAUSE
        {
            thread::yield_now();
        }
    }

    /// Runs `work` for the thread that holds it closed, which waits meanwhile or is this one.
    pub fn as_holder<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = HOLDER.replace(*self.closed_by.lock());
        let outcome = work();
        HOLDER.set(before);
        outcome
    }

    /// `None` if the other threads' calls did not end in time: one may be waiting for this thread's launch.
    pub fn close(&self, timeout: Duration) -> Option<Closed<'_>> {
        let mut closed_by = self.closed_by.lock();
        if *closed_by == Some(this_thread()) {
            return Some(Closed(None));
        }
        // Two calls that both want it closed must not wait for each other.
        self.inside.fetch_sub(OWN_CALLS.get(), SeqCst);
        self.changed.notify_all();
        self.changed.wait_while(&mut closed_by, |it| it.is_some());
        *closed_by = Some(this_thread());
        self.is_closed.store(true, SeqCst);
        let mut is_exclusive = false;
        let is_shared = |_: &mut _| {
            is_exclusive = self.inside.load(SeqCst) == 0;
            !is_exclusive
        };
        self.changed.wait_while_for(&mut closed_by, is_shared, timeout);
        self.inside.fetch_add(OWN_CALLS.get(), SeqCst);
        drop(closed_by);
        is_exclusive.then_some(Closed(Some(self)))
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        self.0.inside.fetch_sub(1, SeqCst);
        if self.0.is_closed.load(SeqCst) {
            let _closed_by = self.0.closed_by.lock();
            self.0.changed.notify_all();
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.0.transfers.fetch_sub(1, SeqCst);
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.is_paused.store(false, SeqCst);
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        if let Some(barrier) = self.0 {
            let mut closed_by = barrier.closed_by.lock();
            *closed_by = None;
            barrier.is_closed.store(false, SeqCst);
            barrier.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn no_call_is_in_progress_beside_one_that_has_closed_it() {
        let (barrier, busy) = (&*Box::leak(Box::<Barrier>::default()), &AtomicUsize::new(0));
        let work = move |closes: bool| {
            let _inside = barrier.enter();
            let closed = closes.then(|| barrier.close(LONG).unwrap());
            // A thread that has closed it may do so again, and that does not open it.
            drop(closes.then(|| barrier.close(LONG).unwrap()));
            let others = busy.fetch_add(1, SeqCst);
            thread::yield_now();
            let later = busy.fetch_sub(1, SeqCst) - 1;
            assert!(closed.is_none() || others + later == 0);
        };
        thread::scope(|scope| {
            (0..6).for_each(|id| drop(scope.spawn(move || (0..500).for_each(|_| work(id < 3)))))
        });
    }

    #[test]
    fn a_pause_needs_the_other_threads_to_be_outside_and_holds_them_back_for_a_limited_time() {
        let barrier = &*Box::leak(Box::<Barrier>::default());
        let pauses = || thread::spawn(move || barrier.pause().is_some()).join().unwrap();
        let transfer = barrier.enter_transfer();
        assert!(!pauses());
        drop(transfer);
        let _inside = barrier.enter();
        assert!(!pauses());
        let (_pause, start) = (barrier.pause().unwrap(), Instant::now());
        let waited = [true, false].map(|launches| {
            thread::spawn(move || {
                drop((launches.then(|| barrier.enter()), (!launches).then(|| barrier.enter_transfer())));
                start.elapsed() >= LONGEST_PAUSE
            })
        });
        assert_eq!(waited.map(|it| it.join().unwrap()), [true; 2]);
    }

    #[test]
    fn it_stays_open_if_another_threads_call_does_not_end() {
        let barrier = &*Box::leak(Box::<Barrier>::default());
        let closes = |timeout| thread::spawn(move || barrier.close(timeout).is_some()).join().unwrap();
        let blocked = barrier.enter();
        assert!(!closes(Duration::from_millis(1)));
        drop([barrier.enter(), blocked]);
        assert!(closes(LONG));
    }
}
