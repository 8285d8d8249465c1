//! Channels: their memory in each context, a ticket for each launch, and the wait for its last records.

mod pipe;
mod readers;
mod ring;
pub mod tickets;
pub mod wire;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context as _, Result};

pub use self::pipe::Pipe;
use self::readers::Readers;
use self::tickets::{Sender, Tickets};
use super::Runtime;
use super::context::{ContextState, Equipment};
use super::tracing::TraceFile;
use super::worker::{PATIENCE, QUICK_POLL, ROLE, Role};
use crate::cuda::{self, Stream};
use crate::{ChannelOptions, Delivery, Launch, Output, os};

pub struct Channels {
    options: Vec<ChannelOptions>,
    tickets: Arc<Tickets>,
    readers: Readers,
    pub(super) trace: Option<Arc<TraceFile>>,
}

impl Channels {
    pub fn new(options: Vec<ChannelOptions>, trace: Option<TraceFile>) -> Self {
        let readers = Readers::new(options.iter().map(|options| options.rings().0).max().unwrap_or(0));
        Self { options, tickets: Arc::default(), readers, trace: trace.map(Arc::new) }
    }
}

impl Runtime {
    pub fn has_channels(&self) -> bool {
        !self.channels.options.is_empty()
    }

    pub(super) fn open_pipes(&self, context: &ContextState, stream: Stream) -> Result<()> {
        let open = |(index, options)| Pipe::open(self.driver, stream, index, options).map(Arc::new);
        let pipes = self.channels.options.iter().enumerate().map(open).collect::<Result<Vec<_>>>();
        let pipes = pipes.context("there is no memory for the channel")?;
        self.channels.readers.pipes.write().extend(context.pipes.get_or_init(|| pipes).iter().cloned());
        Ok(())
    }

    /// No more records will be read from `context`, but for those that are there.
    pub(super) fn close_pipes(&self, context: &ContextState) {
        let readers = &self.channels.readers;
        let is_its = |pipe: &Arc<Pipe>| context.pipes().iter().any(|its| Arc::ptr_eq(its, pipe));
        if readers.pipes.read().iter().any(is_its) {
            context.pipes().iter().flat_map(|pipe| &pipe.lanes).for_each(|lane| lane.ring.close());
            self.settle_records();
            readers.pipes.write().retain(|pipe| !is_its(pipe));
        }
    }

    /// Lets a launch that is about to start send records.
    pub(super) fn issue_ticket(
        &self,
        (context, equipment): (&ContextState, &Equipment),
        launch: &mut Launch,
        stream: Stream,
    ) -> Result<(), String> {
        let Channels { options, tickets, readers, trace } = &self.channels;
        if options.is_empty() {
            return Ok(());
        }
        if launch.shape.blocks() > u32::MAX.into() {
            return Err("its grid has 2^32 blocks or more, which records cannot tell apart".into());
        }
        let sender = || {
            trace.iter().for_each(|trace| trace.launch(launch, &equipment.device, stream));
            Sender::new(launch.clone(), options.iter().map(|options| options.key), trace.clone())
        };
        // The handler waits for the readers, which need these locks.
        let ticket = os::without_ending_signals(|| tickets.issue(sender));
        let ticket = ticket.ok_or("too many launches that send records have not finished")?;
        for (pipe, options) in context.pipes().iter().zip(options) {
            launch.choices.set(options.key, pipe.handle | u64::from(ticket.number));
        }
        launch.ticket = Some(ticket.into());
        readers.wake();
        Ok(())
    }

    /// A graph node cannot be changed, and is about to run with the ticket of an `earlier` launch.
    pub(super) fn retire_ticket(&self, earlier: &Launch) {
        let Channels { options, tickets, .. } = &self.channels;
        let Some(options) = options.first() else { return };
        let number = wire::ticket_of(earlier.choices.get(options.key));
        tickets.bar(number);
        self.worker.wait_until(|| tickets.sender(number).is_none());
    }

    /// Has all the records of some finished launches passed on, unless their context ends first.
    pub(super) fn await_records<'a>(
        &self,
        (context, equipment): (&ContextState, &Equipment),
        launches: impl Iterator<Item = &'a Launch> + Clone,
    ) -> cuda::Result<()> {
        let (driver, stream) = (self.driver, equipment.stream);
        for (pipe, options) in context.pipes().iter().zip(&self.channels.options) {
            let heads = pipe.heads(driver, stream)?;
            while !pipe.has_delivered(&heads) && context.equipment().is_ok() {
                self.channels.readers.unpark();
                std::thread::sleep(QUICK_POLL);
                // Another launch may have faulted in the middle of a record.
                driver.is_idle(stream)?;
            }
            for ticket in
                launches.clone().filter_map(|launch| launch.ticket.as_ref()).filter(|_| options.drops)
            {
                let dropped = pipe.take_dropped(driver, stream, ticket.number)?;
                ticket.sender.tallies[pipe.channel].dropped.store(dropped, Ordering::Relaxed);
            }
        }
        if self.channels.trace.is_some() {
            self.settle_records();
        }
        Ok(())
    }

    /// All the records of `launch` have been passed on.
    pub(super) fn account_for_records(&self, launch: &Launch, out: &mut Output) {
        let Some(ticket) = &launch.ticket else { return };
        launch.explain(None);
        if ticket.sender.tallies.iter().any(|tally| tally.dropped.load(Ordering::Relaxed) > 0) {
            self.warn("records were dropped, because the channel was full", Some(launch.name()));
        }
        if let Some(trace) = &self.channels.trace {
            let Delivery { received, dropped, bytes } = ticket.sender.delivery(trace.key);
            // It fails only if the tool has a table of this name, which then stands.
            drop(out.table(
                "trace",
                &[],
                &["events", "dropped", "sent_bytes"],
                [vec![received.into(), dropped.into(), bytes.into()]],
            ));
        }
    }

    /// Waits until the records that have been written are passed on.
    pub(super) fn await_written_records(&self) {
        if os::without_ending_signals(|| self.channels.tickets.any()) {
            self.settle_records();
        }
    }

    /// For a signal handler.
    pub fn before_signal(&self) {
        let start = Instant::now();
        self.channels.readers.settle(|| start.elapsed() > PATIENCE || self.worker.is_stopped());
    }

    fn settle_records(&self) {
        let mut waited = self.worker.stopwatch();
        let gives_up =
            || ROLE.get() == Role::Reader || waited.elapsed() > PATIENCE || self.worker.is_stopped();
        self.channels.readers.settle(gives_up);
    }
}
