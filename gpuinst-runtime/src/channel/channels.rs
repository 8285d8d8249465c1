//! One tool's channels: their memory in each context, an id for each launch, and the wait for its last records.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context as _, Result};
use gpuinst_api::internal::KernelPlan;
use gpuinst_api::{ChannelOptions, Launch, Output, wire};
use gpuinst_cuda::{self as cuda, Stream};
use gpuinst_os::without_ending_signals;

use super::id_table::{IdEntries, IdTable};
use super::launch_ids::{Consumer, LaunchId, ReplayIds, Source, Tally};
use super::pipe::Pipe;
use super::readers::Readers;
use crate::context::ContextState;
use crate::progress::{GPU_POLL, Progress, ROLE, Role, TIMEOUT};
use crate::reason::Reason;
use crate::tool::ToolInstance;

pub struct Channels {
    pub tool: &'static ToolInstance,
    progress: &'static Progress,
    options: &'static [ChannelOptions],
    readers: Readers,
    pub id_table: IdTable,
}

impl Channels {
    pub fn new(tool: &'static ToolInstance, progress: &'static Progress) -> Self {
        let (options, readers) = (&tool.requests.channels, Readers::new(tool, progress));
        Self { tool, progress, options, readers, id_table: IdTable::default() }
    }

    /// Only before [`start`](Self::start).
    pub fn set_consumer(&self, consumer: &'static dyn Consumer) {
        self.readers.consumer.get_or_init(|| consumer);
    }

    pub fn start(&'static self) -> std::io::Result<()> {
        self.readers.start()
    }

    /// The tool has ended, and the process goes on.
    pub fn end(&self) {
        self.readers.end();
        self.id_table.end();
    }

    pub fn is_empty(&self) -> bool {
        self.options.is_empty()
    }

    /// One for each channel, until they are closed.
    pub fn pipes(&self, context: &ContextState) -> Vec<Arc<Pipe>> {
        self.readers.pipes.read().iter().filter(|pipe| pipe.context_id == context.id).cloned().collect()
    }

    pub fn open(&self, context: &ContextState, stream: Stream) -> Result<()> {
        let open =
            |(index, options)| Pipe::open(context.process.driver, stream, (context.id, index), options);
        let pipes = self.options.iter().enumerate().map(open).collect::<Result<Vec<_>>>();
        let pipes = pipes.context("there is no memory for the channel")?;
        self.readers.pipes.write().extend(pipes.into_iter().map(Arc::new));
        Ok(())
    }

    /// No more records will be read from `context`, but for those that are there.
    pub fn close(&self, context: &ContextState) {
        let pipes = self.pipes(context);
        if !pipes.is_empty() {
            pipes.iter().flat_map(|pipe| &pipe.lanes).for_each(|lane| lane.ring.close());
            self.flush();
            self.readers.pipes.write().retain(|pipe| pipe.context_id != context.id);
        }
    }

    /// Lets a launch that is about to start send records. `None` if the tool has no channel.
    pub fn issue_id(
        &'static self,
        (context, stream): (&ContextState, Stream),
        launch: &mut Launch,
        (plan, static_shared_bytes): (&Arc<KernelPlan>, u32),
    ) -> Result<Option<Arc<LaunchId>>, Reason> {
        if self.is_empty() {
            return Ok(None);
        }
        if launch.shape.blocks() > u32::MAX.into() {
            return Err(Reason::GridTooLarge);
        }
        let consumer = self.readers.consumer.get().copied();
        let mut issue = || {
            // Pipes are closed only after their context has ended, so none is missing if that still works.
            let (pipes, device) = (self.readers.pipes.read(), &context.resources()?.device);
            let source = || {
                consumer.iter().for_each(|it| it.begin(launch, plan, (device, stream), static_shared_bytes));
                self.source(launch.clone(), plan.clone())
            };
            let id = self.readers.ids.issue(source).ok_or(Reason::NoLaunchId)?;
            for pipe in pipes.iter().filter(|pipe| pipe.context_id == context.id) {
                launch.choices.set(self.options[pipe.channel].key, pipe.handle | u64::from(id.number));
            }
            Ok::<_, Reason>(id)
        };
        // The signal handler waits for the readers, which need the consumer's locks.
        let id = if consumer.is_some() { without_ending_signals(issue) } else { issue() }?;
        self.readers.wake();
        Ok(Some(id.into()))
    }

    pub fn source(&self, launch: Launch, plan: Arc<KernelPlan>) -> Source {
        let tallies = self.options.iter().map(|options| (options.key, Tally::default())).collect();
        let problem = Some("it did not run under the tool".into()).into();
        Source { launch, plan, tallies, problem, consumer: self.readers.consumer.get().copied() }
    }

    /// Whether [`ReplayIds`] can serve the later replays of `node`. They have no [`Source`] unless a record arrives.
    pub fn can_repeat(&self, node: &Launch) -> bool {
        let serves = |it: &ChannelOptions| !it.drops && node.choices.get(it.key) & wire::IS_INDIRECT != 0;
        self.readers.consumer.get().is_none() && self.options.iter().all(serves)
    }

    pub fn issue_replay_ids(&'static self, nodes: usize) -> Option<ReplayIds> {
        self.readers.ids.issue_for_replay(nodes).inspect(|_| self.readers.wake())
    }

    /// Has a graph node that has been given its id read that from this `entry` of the id table.
    pub fn use_id_table(&self, launch: &mut Launch, entry: u32) {
        for key in self.options.iter().map(|options| options.key) {
            let handle = launch.choices.get(key);
            launch.choices.set(
                key,
                (handle - u64::from(wire::launch_id_of(handle))) | wire::IS_INDIRECT | u64::from(entry),
            );
        }
    }

    /// Gives each of `entries` one of the `ids`, ahead of a replay on `stream`.
    pub fn send_ids(
        &self,
        (context, stream): (&ContextState, Stream),
        entries: &IdEntries,
        ids: &[u32],
    ) -> cuda::Result<()> {
        self.pipes(context)
            .iter()
            .try_for_each(|pipe| pipe.send_ids(context.process.driver, stream, entries.first(), ids))
    }

    /// A graph node cannot be changed, and is about to run with the handles of an `earlier` launch.
    pub fn retire_id(&self, earlier: &Launch) {
        let handle = self.options.first().map(|options| earlier.choices.get(options.key));
        let Some(handle) = handle.filter(|handle| handle & wire::IS_INDIRECT == 0) else { return };
        let (number, ids) = (wire::launch_id_of(handle), &self.readers.ids);
        ids.retire(number);
        self.progress.wait_until(|| ids.source(number).is_none());
    }

    /// Has all the records of finished launches passed on, unless their context ends first. Those with `ids` learn what they
    /// have dropped.
    pub fn await_records<'a>(
        &self,
        context: &ContextState,
        stream: Stream,
        ids: impl Iterator<Item = &'a LaunchId> + Clone,
    ) -> cuda::Result<()> {
        let driver = context.process.driver;
        for (pipe, options) in self.pipes(context).iter().zip(self.options) {
            let heads = pipe.heads(driver, stream)?;
            while !pipe.has_delivered(&heads) && context.is_usable() {
                self.readers.unpark();
                std::thread::sleep(GPU_POLL);
                // Another launch may have faulted in the middle of a record.
                driver.is_idle(stream)?;
            }
            for id in ids.clone().filter(|_| options.drops) {
                let dropped = pipe.take_dropped(driver, stream, id.number)?;
                id.source.tallies[pipe.channel].1.dropped.store(dropped, Ordering::Relaxed);
            }
        }
        if self.readers.consumer.get().is_some() {
            self.flush();
        }
        Ok(())
    }

    /// All the records of a launch have been passed on, and the tool has reported `out`.
    pub fn finish(&self, LaunchId { source, .. }: &LaunchId, out: &mut Output) {
        *source.problem.lock() = None;
        if source.tallies.iter().any(|(_, tally)| tally.dropped.load(Ordering::Relaxed) > 0) {
            self.tool.warn("records were dropped, because the channel was full", Some(source.launch.name()));
        }
        self.readers.consumer.get().into_iter().for_each(|consumer| consumer.finished(source, out));
    }

    /// Waits until the records that have been written are passed on.
    pub fn await_written_records(&self) {
        // A consumer may hold records that it has not stored.
        let is_done = || {
            let is_drained = || self.readers.pipes.read().iter().all(|pipe| pipe.is_drained());
            !self.readers.ids.any() || self.readers.consumer.get().is_none() && is_drained()
        };
        if !self.is_empty() && !without_ending_signals(is_done) {
            self.flush();
        }
    }

    /// For a signal handler.
    pub fn before_signal(&self) {
        let start = Instant::now();
        self.readers.flush(|| start.elapsed() > TIMEOUT || self.progress.is_stopped());
    }

    fn flush(&self) {
        let mut waited = self.progress.stopwatch();
        self.readers
            .flush(|| ROLE.get() == Role::Reader || waited.elapsed() > TIMEOUT || self.progress.is_stopped());
    }
}
