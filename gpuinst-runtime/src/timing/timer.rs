//! Has CUPTI record while the switch is on, and collects its records.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use gpuinst_cuda::{Activities, ActivityRecord};
use parking_lot::Mutex;

use super::calls::{Claim, Noted, Switched};
use super::delivery::Delivery;
use super::hooks::Hooks;
use crate::caller::LaunchSite;
use crate::launch::Switch;
use crate::reentry;
use crate::settings::Settings;
use crate::tool::ToolSet;

const POLL: Duration = Duration::from_millis(100);
/// How long a thread of the program's waits for records, and the time between its flushes.
const TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    NotStarted,
    /// CUPTI records, or has done so.
    Started,
    Closed,
}

pub struct Timer {
    pub settings: &'static Settings,
    /// There is one.
    pub tools: &'static ToolSet,
    hooks: &'static Hooks,
    pub switch: &'static Switch,
    activities: &'static Activities,
    /// With the records that wait for their calls to end.
    delivery: Mutex<(Delivery, Vec<ActivityRecord>)>,
    is_recording: AtomicBool,
    /// It is locked while recording starts or stops.
    phase: Mutex<Phase>,
}

impl Timer {
    pub fn new(
        (settings, tools): (&'static Settings, &'static ToolSet),
        hooks: &'static Hooks,
        switch: &'static Switch,
        activities: &'static Activities,
    ) -> Self {
        let (is_recording, phase) = Default::default();
        let delivery = (Delivery::new(settings, &tools[0], switch, hooks.process.driver), Vec::new()).into();
        Self { settings, tools, hooks, switch, activities, delivery, is_recording, phase }
    }

    /// `None` while the process is dormant.
    pub fn switched(&self) -> Option<Switched> {
        (self.is_recording.load(SeqCst) && !self.switch.is_asleep()).then(|| match self.switch.is_on() {
            true if self.switch.is_counting_down() => Switched::Limited,
            true => Switched::On,
            false => Switched::Off,
        })
    }

    /// Starts or stops recording, so that a dormant process does not pay for it.
    pub fn follow_switch(&self) -> Result<()> {
        let phase = &mut *self.phase.lock();
        let is_wanted = !self.switch.is_asleep() || self.hooks.calls.lock().awaits_launches();
        match (*phase, is_wanted, self.is_recording.load(SeqCst)) {
            (Phase::Closed, ..) | (_, true, true) | (_, false, false) => return Ok(()),
            (_, true, false) => {
                *phase = Phase::Started;
                self.activities.start()?
            }
            (_, false, true) => self.activities.stop()?,
        }
        self.set_recording(is_wanted);
        Ok(())
    }

    fn set_recording(&self, is_on: bool) {
        self.is_recording.store(is_on, SeqCst);
        self.hooks.set_recording(is_on);
    }

    /// The program has called `cuProfilerStart` or `cuProfilerStop`.
    pub fn follow_profiler(&self, has_started: bool) {
        if has_started {
            self.switch.turn_on(None);
        } else {
            self.switch.turn_off();
            self.await_launches();
        }
        self.follow_switch().unwrap_or_else(|error| self.tools.switch_off(&format!("{error:#}")));
    }

    /// What our own thread does until the timer is closed.
    pub fn work(&self) {
        let _inside = reentry::enter();
        loop {
            thread::sleep(POLL);
            if let Err(error) = self.follow_switch() {
                return self.tools.switch_off(&format!("{error:#}"));
            }
            // It stays locked, so that no record of a later timer is taken.
            match *self.phase.lock() {
                Phase::NotStarted => {}
                Phase::Started => self.collect(),
                Phase::Closed => return,
            }
        }
    }

    /// Stores the records that CUPTI is ready to give.
    pub fn collect(&self) {
        // CUPTI does not promise that a flush leaves a capture valid. One that fails is seen by the launches that are lost.
        drop(self.hooks.process.captures.unless_any(|| self.activities.flush(false)));
        self.deliver(true);
    }

    /// The same, once the launches so far have finished. CUPTI keeps their records while others in the same buffer are
    /// incomplete. It gives up after a time, since a kernel may be waiting for this thread.
    pub fn await_launches(&self) {
        let start = Instant::now();
        self.collect();
        while self.hooks.calls.lock().awaits_launches()
            && !self.hooks.process.captures.any()
            && start.elapsed() < TIMEOUT
        {
            thread::sleep(RETRY);
            self.collect();
        }
    }

    /// If it `can_wait`, a record is kept while its call lacks its line or its counts.
    fn deliver(&self, can_wait: bool) {
        let (delivery, records) = &mut *self.delivery.lock();
        records.extend(self.activities.take());
        records.sort_by_key(|record| (record.correlation, record.time.map(|time| time.start_ns)));
        let waits = |record: &ActivityRecord| {
            let mut calls = self.hooks.calls.lock();
            let (claim, node) = (calls.claim(record, can_wait), calls.node(record));
            drop(calls);
            let call = match claim {
                Claim::Incomplete => return true,
                Claim::Program(call) => Some(call),
                Claim::Own => None,
                Claim::Nobody => self.switched().map(|switched| Noted::new(LaunchSite::default(), switched)),
            };
            call.into_iter().for_each(|call| delivery.deliver(record, &call, &node));
            false
        };
        self.tools.contain(|| records.retain(waits));
        self.tools[0].sink.flush();
        self.tools.report_status();
    }

    /// Takes the last records while CUPTI still works. Later work is not timed.
    pub fn close(&self) {
        if std::mem::replace(&mut *self.phase.lock(), Phase::Closed) != Phase::Started {
            return;
        }
        self.await_launches();
        drop(self.activities.flush(true));
        self.deliver(false);
        self.set_recording(false);
        drop(self.activities.stop());
        // A timer is never freed, and a program may start many.
        let empty = Delivery::new(self.settings, &self.tools[0], self.switch, self.hooks.process.driver);
        let (delivery, _) = std::mem::replace(&mut *self.delivery.lock(), (empty, Vec::new()));
        let calls = self.hooks.calls.lock().clear();
        calls.for_each(|call| delivery.lose(&call));
        if let Ok(1..) = self.activities.dropped() {
            self.tools[0]
                .warn("CUPTI has dropped records, so graph nodes, copies or memsets may be missing", None);
        }
    }

    /// The last thing that happens to it.
    pub fn finish(&self) {
        self.close();
        self.tools[0].contain(|| {
            self.tools[0].terminate();
            self.tools[0].finish();
        });
    }
}
