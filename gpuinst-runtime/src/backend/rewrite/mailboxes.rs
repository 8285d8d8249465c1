//! A kernel whose parameters leave no room for the added one reads that from a `__constant__` variable, its mailbox.
//! So does that of a graph node whose arguments must not be set.
//!
//! A module has one mailbox, so the rewritten kernel is loaded several times. Each launch and each graph node has a
//! copy to itself for as long as it has its counters.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use gpuinst_cuda::{Event, Function, Stream, Substitute, Target};
use gpuinst_sass::{MAILBOX, Rewritten};
use parking_lot::Mutex;

use super::copy::{InstrumentedCopy, Shared};
use crate::context::{ContextState, Lease};
use crate::kernel::{LaunchArguments, Launchable};
use crate::progress::TIMEOUT;
use crate::reason::Reason;

/// So many launches can run at once. One more waits for the GPU, as loading a copy for it would.
const FIRST_COPIES: usize = 4;

pub struct Mailboxes {
    shared: &'static Shared,
    target: Target,
    rewritten: Rewritten,
    all: Mutex<Vec<Arc<Mailbox>>>,
}

struct Mailbox {
    copy: InstrumentedCopy,
    address: u64,
    /// The copy's function, of which the lease that uses it has a reference.
    function: Arc<Function>,
    /// Follows the last write. A launch that did not come about gives up its lease before that has happened.
    written: Event,
}

impl Mailbox {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.function) > 1
    }
}

impl Mailboxes {
    /// This and the next only while the GPU is idle.
    pub fn new(shared: &'static Shared, target: &Target, rewritten: &Rewritten) -> Result<Self> {
        let new =
            Self { shared, target: target.clone(), rewritten: rewritten.clone(), all: Mutex::default() };
        (0..FIRST_COPIES).try_for_each(|_| new.load().map(drop))?;
        Ok(new)
    }

    /// Gives what `take` does.
    fn load(&self) -> Result<(Arc<Mailbox>, Arc<Function>)> {
        let (driver, copy) = (self.shared.driver, self.shared.load(&self.target, &self.rewritten)?);
        let address = driver.variable(copy.module, MAILBOX).context("its mailbox was not found")?;
        let (function, written) = (Arc::new(copy.function), driver.create_event()?);
        let mailbox = Arc::new(Mailbox { copy, address, function: function.clone(), written });
        self.all.lock().push(mailbox.clone());
        Ok((mailbox, function))
    }

    /// A free mailbox, and the reference that keeps it taken.
    fn take(&self) -> Option<(Arc<Mailbox>, Arc<Function>)> {
        let is_free =
            |it: &&Arc<Mailbox>| !it.is_in_use() && self.shared.driver.has_happened(it.written) != Ok(false);
        self.all.lock().iter().find(is_free).map(|it| (it.clone(), it.function.clone()))
    }

    /// The same where all are taken. Only those that graph nodes keep make it load another.
    fn wait_or_load(&self, context: &ContextState) -> Result<(Arc<Mailbox>, Arc<Function>)> {
        let _current = context.make_current()?;
        context.idle.wait(TIMEOUT)?;
        context.process.progress.await_round(|| self.all.lock().iter().any(|it| !it.is_in_use()));
        self.take().map_or_else(|| context.idle.run(TIMEOUT, || self.load())?.ok_or(Reason::GpuBusy)?, Ok)
    }
}

impl Launchable for Mailboxes {
    /// A graph node may be about to run again with the copy that it has.
    fn refresh(&self, stream: Stream) -> Result<()> {
        let in_use = Vec::from_iter(self.all.lock().iter().filter(|it| it.is_in_use()).cloned());
        in_use.iter().try_for_each(|it| it.copy.refresh(stream))
    }

    fn post(
        &self,
        (context, stream): (&ContextState, Stream),
        lease: &mut Lease,
        words: &dyn Fn() -> Vec<u64>,
    ) -> Result<()> {
        let own = |function| {
            Some((self.all.lock().iter().find(|it| Arc::ptr_eq(&it.function, &function))?.clone(), function))
        };
        let ready = lease.copy.take().and_then(own).or_else(|| self.take());
        let (mailbox, function) = ready.map_or_else(|| self.wait_or_load(context), Ok)?;
        let (driver, argument) = (self.shared.driver, mailbox.copy.substitute(lease, words()).argument());
        mailbox.copy.refresh(stream)?;
        let sent = driver.send(mailbox.address, &argument, stream);
        sent.and_then(|()| driver.record(mailbox.written, stream))
            .context("its mailbox could not be written")?;
        lease.copy = Some(function);
        Ok(())
    }

    fn arguments(&self, lease: &Lease, words: Vec<u64>) -> Result<LaunchArguments> {
        let function = **lease.copy.as_ref().context("it has no mailbox")?;
        let substitute = Substitute { function, parameter: None, destination: lease.destination, words };
        Ok(LaunchArguments { substitute: Some(substitute), ..LaunchArguments::default() })
    }
}
