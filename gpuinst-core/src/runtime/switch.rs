//! Whether launches are instrumented now, where the user switches that from outside or the program does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::settings::Settings;

const UNLIMITED: u64 = u64::MAX;

type Show = Box<dyn Fn(bool) + Send + Sync>;

pub struct Switch {
    /// How many more launches may be instrumented.
    left: AtomicU64,
    is_fixed: bool,
    /// While it is off, a dormant process does not even see its launches.
    may_sleep: bool,
    /// The launch calls in progress whose end we must hear of.
    watched: AtomicUsize,
    /// Has the engine intercept launch calls or not, if it can choose.
    show: OnceCell<Show>,
    is_showing: Mutex<bool>,
}

/// While it lives, the engine goes on intercepting launch calls.
pub struct Awake(&'static Switch);

impl Switch {
    pub fn new(settings: &Settings) -> Self {
        let is_fixed = settings.active_from_start && !settings.dormant;
        Self {
            left: AtomicU64::new(if is_fixed { UNLIMITED } else { 0 }),
            is_fixed,
            may_sleep: settings.dormant,
            watched: AtomicUsize::new(0),
            show: OnceCell::new(),
            is_showing: Mutex::new(true),
        }
    }

    /// `show` has the engine stop intercepting launch calls, and start again.
    pub fn spare_launches(&self, show: impl Fn(bool) + Send + Sync + 'static) {
        self.show.get_or_init(|| Box::new(show));
    }

    /// Switches on for so many selected launches, or for all.
    pub fn turn_on(&self, launches: Option<u64>) {
        let mut is_showing = self.is_showing.lock();
        if !std::mem::replace(&mut *is_showing, true) {
            self.show.get().into_iter().for_each(|show| show(true));
        }
        if !self.is_fixed {
            self.left.store(launches.unwrap_or(UNLIMITED), SeqCst);
        }
    }

    pub fn turn_off(&self) {
        if !self.is_fixed {
            self.left.store(0, SeqCst);
        }
    }

    pub fn is_on(&self) -> bool {
        self.left.load(SeqCst) > 0
    }

    pub fn is_asleep(&self) -> bool {
        self.may_sleep && !self.is_on()
    }

    /// Uses up one launch. False if there is none left.
    pub fn take(&self) -> bool {
        let fewer = |left| (left != UNLIMITED).then(|| u64::checked_sub(left, 1)).flatten();
        self.left.fetch_update(SeqCst, SeqCst, fewer) != Err(0)
    }

    /// For the start of a launch call. An error if the process is asleep, and then its end may not be heard of.
    pub fn watch(&'static self) -> Result<Option<Awake>, Asleep> {
        if !self.may_sleep {
            return Ok(None);
        }
        self.watched.fetch_add(1, SeqCst);
        let awake = Awake(self);
        if self.is_on() { Ok(Some(awake)) } else { Err(Asleep) }
    }
}

#[derive(Debug)]
pub struct Asleep;

impl Drop for Awake {
    fn drop(&mut self) {
        let switch = self.0;
        if switch.watched.fetch_sub(1, SeqCst) == 1 && !switch.is_on() {
            let mut is_showing = switch.is_showing.lock();
            let is_unneeded = !switch.is_on() && switch.watched.load(SeqCst) == 0;
            if is_unneeded && std::mem::take(&mut *is_showing) {
                switch.show.get().into_iter().for_each(|show| show(false));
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
        let (switch, shown) = (Box::leak(Box::new(Switch::new(&settings))), Arc::new(Mutex::new(Vec::new())));
        let log = shown.clone();
        switch.spare_launches(move |on| log.lock().push(on));
        assert!(switch.watch().is_err() && switch.watch().is_err());
        assert_eq!(*shown.lock(), [false]);

        switch.turn_on(Some(1));
        let last = switch.watch().unwrap();
        assert_eq!([switch.take(), switch.take()], [true, false]);
        assert!(switch.watch().is_err());
        assert_eq!(*shown.lock(), [false, true]);
        drop(last);
        assert_eq!(*shown.lock(), [false, true, false]);
    }
}
