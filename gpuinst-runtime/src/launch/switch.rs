//! Whether launches are instrumented now, where the user switches that from outside or the program does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};

use crate::settings::Settings;

const UNLIMITED: u64 = u64::MAX;
const NODE_DELAY: Duration = Duration::from_secs(1);

type Intercept = Box<dyn Fn(bool) + Send + Sync>;

pub struct Switch {
    /// How many more launches may be instrumented.
    left: AtomicU64,
    /// When it was last switched on.
    since: Mutex<Option<Instant>>,
    is_fixed: bool,
    /// While it is off, a dormant process does not even see its launches.
    may_sleep: bool,
    /// A process with exclusive launches intercepts every launch even while it is dormant: one that went unseen
    /// could be under way when memory is restored.
    always_intercepts: AtomicBool,
    /// The launch calls in progress whose end we must hear of.
    watched: AtomicUsize,
    /// Has the engine intercept launch calls or not, if it can choose.
    set: OnceCell<Intercept>,
    is_intercepting: Mutex<bool>,
}

/// While it lives, the engine goes on intercepting launch calls.
pub struct Intercepting<'a>(&'a Switch);

impl Switch {
    pub fn new(settings: &Settings) -> Self {
        Self::with(settings.active_from_start && !settings.dormant, settings.dormant)
    }

    fn with(is_fixed: bool, may_sleep: bool) -> Self {
        Self {
            left: AtomicU64::new(if is_fixed { UNLIMITED } else { 0 }),
            since: Mutex::default(),
            is_fixed,
            may_sleep,
            always_intercepts: false.into(),
            watched: AtomicUsize::new(0),
            set: OnceCell::new(),
            is_intercepting: Mutex::new(true),
        }
    }

    /// One that nothing turns on.
    pub fn asleep() -> Self {
        Self { is_fixed: true, ..Self::with(false, true) }
    }

    /// A block's, which only [`end`](Self::end) turns off.
    pub fn of_block() -> Self {
        Self::with(true, true)
    }

    pub fn end(&self) {
        self.left.store(0, SeqCst);
        drop(self.watch());
    }

    /// `set` has the engine stop intercepting launch calls, and start again.
    pub fn set_interception(&self, set: impl Fn(bool) + Send + Sync + 'static) {
        self.set.get_or_init(|| Box::new(set));
    }

    pub fn intercept_always(&self) {
        self.always_intercepts.store(true, SeqCst);
    }

    pub fn always_intercepts(&self) -> bool {
        self.always_intercepts.load(SeqCst)
    }

    /// Switches on for so many selected launches, or for all.
    pub fn turn_on(&self, launches: Option<u64>) {
        let _intercepting = self.intercept_launches();
        if !self.is_fixed {
            *self.since.lock() = Some(Instant::now());
            self.left.store(launches.unwrap_or(UNLIMITED), SeqCst);
        }
    }

    fn intercept_launches(&self) -> MutexGuard<'_, bool> {
        let mut is_intercepting = self.is_intercepting.lock();
        if !std::mem::replace(&mut *is_intercepting, true) {
            self.set.get().into_iter().for_each(|set| set(true));
        }
        is_intercepting
    }

    pub fn turn_off(&self) {
        if !self.is_fixed {
            self.left.store(0, SeqCst);
        }
    }

    pub fn is_on(&self) -> bool {
        self.left.load(SeqCst) > 0
    }

    pub fn is_always_on(&self) -> bool {
        self.is_fixed && !self.may_sleep
    }

    /// Whether it goes off after so many launches.
    pub fn is_counting_down(&self) -> bool {
        !matches!(self.left.load(SeqCst), 0 | UNLIMITED)
    }

    /// When a dormant process was last switched on.
    pub fn woke(&self) -> Option<Instant> {
        self.may_sleep.then(|| *self.since.lock())?
    }

    pub fn is_asleep(&self) -> bool {
        self.may_sleep && !self.is_on()
    }

    /// For a graph node, which only the first of several tools gets. Whether a limited number of launches is
    /// better kept for those that all get. A program that only replays graphs has none, so that is given up in time.
    pub fn awaits_other_launch(&self) -> bool {
        self.left.load(SeqCst) != UNLIMITED
            && self.since.lock().is_some_and(|since| since.elapsed() < NODE_DELAY)
    }

    /// Uses up one launch. False if there is none left.
    pub fn take(&self) -> bool {
        let fewer = |left| (left != UNLIMITED).then(|| u64::checked_sub(left, 1)).flatten();
        self.left.fetch_update(SeqCst, SeqCst, fewer) != Err(0)
    }

    /// For the start of a launch call. `None` if launch calls are always intercepted. If the process is asleep
    /// after this, the end of the call may not be heard of.
    pub fn watch(&self) -> Option<Intercepting<'_>> {
        (self.may_sleep && !self.always_intercepts()).then(|| {
            self.watched.fetch_add(1, SeqCst);
            Intercepting(self)
        })
    }

    /// Has launch calls intercepted, even if the process is asleep.
    pub fn intercept(&self) -> Option<Intercepting<'_>> {
        self.watch().inspect(|_| drop(self.intercept_launches()))
    }
}

impl Drop for Intercepting<'_> {
    fn drop(&mut self) {
        let switch = self.0;
        if switch.watched.fetch_sub(1, SeqCst) == 1 && !switch.is_on() {
            let mut is_intercepting = switch.is_intercepting.lock();
            let is_unneeded = !switch.is_on() && switch.watched.load(SeqCst) == 0;
            if is_unneeded && std::mem::take(&mut *is_intercepting) {
                switch.set.get().into_iter().for_each(|set| set(false));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn launch_calls_are_intercepted_until_the_last_instrumented_one_has_ended() {
        let settings = Settings::parse(&[("GPUINST_DORMANT".into(), "1".into())].into()).unwrap();
        let (switch, changes) =
            (Box::leak(Box::new(Switch::new(&settings))), Arc::new(Mutex::new(Vec::new())));
        let log = changes.clone();
        switch.set_interception(move |on| log.lock().push(on));
        drop([switch.watch(), switch.watch()]);
        assert_eq!(*changes.lock(), [false]);

        switch.turn_on(Some(1));
        let last = switch.watch().unwrap();
        assert_eq!([switch.take(), switch.take()], [true, false]);
        drop(switch.watch());
        assert_eq!(*changes.lock(), [false, true]);
        drop(last);
        assert_eq!(*changes.lock(), [false, true, false]);

        let test = switch.intercept();
        drop(switch.watch());
        assert_eq!(changes.lock()[3..], [true]);
        drop(test);
        assert_eq!(changes.lock()[3..], [true, false]);
    }
}
