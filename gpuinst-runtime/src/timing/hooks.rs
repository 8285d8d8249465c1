//! What timing shares with the interception that serves it. That may outlast many timers.

use gpuinst_cuda::pytorch;
use parking_lot::Mutex;

use super::calls::Calls;
use super::counting::Counter;
use crate::caller;
use crate::context::Process;
use crate::launch::{Intercepting, Switch};
use crate::reason::Reason;

pub struct Hooks {
    pub process: &'static Process,
    /// `None` if the tool only times.
    pub counter: Option<Result<Counter, Reason>>,
    pub calls: Mutex<Calls>,
    /// It is always asleep, and only decides whether launch calls are intercepted.
    pub interception: &'static Switch,
    /// Whether CUPTI records, what has launch calls intercepted, and whether operators are followed.
    state: Mutex<(bool, Option<Intercepting<'static>>, bool)>,
}

impl Hooks {
    pub fn new(
        process: &'static Process,
        interception: &'static Switch,
        counter: Option<Result<Counter, Reason>>,
    ) -> Self {
        Self { process, counter, calls: Mutex::default(), interception, state: Mutex::default() }
    }

    pub fn working_counter(&self) -> Option<&Counter> {
        self.counter.as_ref()?.as_ref().ok()
    }

    pub fn set_recording(&self, is_recording: bool) {
        self.state.lock().0 = is_recording;
        self.update();
    }

    /// Launches and operators are followed while CUPTI records, and during captures, whose nodes may be timed later.
    pub fn update(&self) {
        let (is_recording, intercepting, follows) = &mut *self.state.lock();
        let is_wanted = *is_recording || self.process.captures.any();
        if is_wanted != intercepting.is_some() {
            *intercepting = is_wanted.then(|| self.interception.intercept()).flatten();
        }
        if is_wanted && !*follows {
            *follows = pytorch::follow_operators(caller::operator_ended);
        } else if !is_wanted && std::mem::take(follows) {
            pytorch::leave_operators();
        }
    }
}
