//! Has CUPTI record while the switch is on, and collects its records.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use gpuinst_cuda::{Activities, pytorch};
use parking_lot::Mutex;

use super::calls::{self, Calls, Noted, Switched};
use super::delivery::Delivery;
use crate::context::Process;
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
    pub process: &'static Process,
    pub switch: &'static Switch,
    pub calls: Mutex<Calls>,
    activities: &'static Activities,
    delivery: Mutex<Delivery>,
    is_recording: AtomicBool,
    /// It is locked while recording starts or stops.
    phase: Mutex<Phase>,
}

impl Timer {
    pub fn new(
        (settings, tools): (&'static Settings, &'static ToolSet),
        process: &'static Process,
        switch: &'static Switch,
        activities: &'static Activities,
    ) -> Self {
        let (calls, is_recording, phase) = Default::default();
        let delivery = Delivery::new(settings, &tools[0], switch).into();
        Self { settings, tools, process, switch, calls, activities, delivery, is_recording, phase }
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
        let is_wanted = !self.switch.is_asleep() || self.calls.lock().awaits_launches();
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
        pytorch::follow_operators(is_on);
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
        drop(self.process.captures.unless_any(|| self.activities.flush(false)));
        self.deliver();
    }

    /// The same, once the launches so far have finished. CUPTI keeps their records while others in the same buffer are
    /// incomplete. It gives up after a time, since a kernel may be waiting for this thread.
    pub fn await_launches(&self) {
        let start = Instant::now();
        self.collect();
        while self.calls.lock().awaits_launches() && !self.process.captures.any() && start.elapsed() < TIMEOUT
        {
            thread::sleep(RETRY);
            self.collect();
        }
    }

    fn deliver(&self) {
        let (mut delivery, mut records) = (self.delivery.lock(), self.activities.take());
        records.sort_by_key(|record| (record.correlation, record.time.map(|time| time.start_ns)));
        self.tools.contain(|| {
            for record in &records {
                let (call, capture) = self.calls.lock().claim(record);
                // The driver and the GPU start work of their own, for which there is no call.
                let unknown = || Some(Noted { caller: None, switched: self.switched()?, number: None });
                let Some(call) = call.or_else(unknown) else { continue };
                delivery.deliver(record, Noted { caller: calls::of_node(call.caller, capture), ..call });
            }
        });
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
        self.deliver();
        self.set_recording(false);
        drop(self.activities.stop());
        // A timer is never freed, and a program may start many.
        let empty = Delivery::new(self.settings, &self.tools[0], self.switch);
        let delivery = std::mem::replace(&mut *self.delivery.lock(), empty);
        let calls = std::mem::take(&mut *self.calls.lock());
        calls.into_launches().for_each(|call| delivery.lose(&call));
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
