//! Keeps the program's other threads from giving the GPU work while one launch has it to itself.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The driver calls in progress that may touch memory.
    inside: usize,
    is_closed: bool,
    /// A wait for those has given up, and nobody waits for them again.
    is_stuck: bool,
}

/// One driver call in progress.
pub struct Inside(&'static Gate);

/// While it lives, one call is in progress and no other can start.
pub struct Closed(&'static Gate);

impl Gate {
    pub fn enter(&'static self) -> Inside {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.is_closed);
        state.inside += 1;
        Inside(self)
    }

    /// For a call that is inside. `None` if the others did not end in time: one may be waiting for its launch.
    pub fn close(&'static self, patience: Duration) -> Option<Closed> {
        let mut state = self.state.lock();
        // Two calls that both want it closed must not wait for each other.
        state.inside -= 1;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.is_closed);
        state.is_closed = true;
        if !state.is_stuck {
            self.changed.wait_while_for(&mut state, |state| state.inside > 0, patience);
        }
        let is_alone = state.inside == 0;
        (state.is_stuck, state.inside) = (!is_alone, state.inside + 1);
        drop(state);
        is_alone.then_some(Closed(self))
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.state.lock().inside -= 1;
        self.0.changed.notify_all();
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = false;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn no_call_is_in_progress_beside_one_that_has_closed_it() {
        let (gate, busy) = (&*Box::leak(Box::<Gate>::default()), &AtomicUsize::new(0));
        let work = move |closes: bool| {
            let _inside = gate.enter();
            let closed = closes.then(|| gate.close(LONG).unwrap());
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
    fn a_call_that_does_not_end_is_waited_for_once() {
        let gate = &*Box::leak(Box::<Gate>::default());
        let (blocked, _own) = (gate.enter(), gate.enter());
        assert!(gate.close(Duration::from_millis(1)).is_none());
        assert!(gate.close(LONG).is_none());
        drop([gate.enter(), blocked]);
        assert!(gate.close(LONG).is_some());
    }
}
