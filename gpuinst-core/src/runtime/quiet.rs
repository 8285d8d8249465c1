//! Waits for a context's running kernels, in a way that can give up.
//!
//! Loading code waits for every running kernel, and one of them may be waiting for the very launch
//! that needs the code. So nothing is loaded until the work that came before has finished.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Runtime;
use super::context::ContextState;
use super::worker::QUICK_POLL;
use crate::cuda::{self, Event};

/// Work that we gave up on. Nobody waits for it again, except with more patience.
#[derive(Clone, Copy, Debug)]
pub struct Stuck {
    /// An event after the work, or `None` if a capture kept us from recording one.
    event: Option<Event>,
    waited: Duration,
}

impl Runtime {
    /// False if the work in `context` did not finish within `patience`.
    pub(super) fn wait_for_quiet(&self, context: &ContextState, patience: Duration) -> cuda::Result<bool> {
        let (driver, mut stuck) = (self.driver, context.stuck.lock());
        let is_over = |event: Option<Event>| match event {
            Some(event) => driver.has_happened(event),
            // During a capture we know only of the launches that we instrumented.
            None => Ok(!self.captures.any() || context.outstanding.load(Ordering::Relaxed) == 0),
        };
        loop {
            let is_new = stuck.is_none();
            let record = || {
                let event = context.streams.take_event(driver)?;
                driver.record_context(event, context.handle).map(|()| event)
            };
            let Stuck { event, waited } = match stuck.take() {
                Some(earlier) => earlier,
                None => {
                    Stuck { event: self.captures.unless_any(record).transpose()?, waited: Duration::ZERO }
                }
            };
            let mut start = self.worker.stopwatch();
            while !is_over(event)? {
                if waited + start.elapsed() >= patience {
                    *stuck = Some(Stuck { event, waited: waited.max(patience) });
                    return Ok(false);
                }
                std::thread::sleep(QUICK_POLL);
            }
            event.into_iter().for_each(|event| context.streams.give_back(event));
            if is_new && (event.is_some() || self.captures.any()) {
                return Ok(true);
            }
        }
    }
}
