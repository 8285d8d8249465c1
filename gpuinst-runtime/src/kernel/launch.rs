//! A launch that the user's filters have selected, under one tool.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use gpuinst_api::Starting;
use gpuinst_api::internal::ReadArguments;
use gpuinst_cuda::Stream;

use super::counted::Counted;
use super::instrumented::{Instrumented, LaunchArguments};
use super::known::{Kernel, Prepared};
use super::tuning::Form;
use crate::channel::{Channels, LaunchId};
use crate::context::{ContextState, Lease, SLOT_BYTES, STAGING_CELLS, Size};
use crate::reason::{Filter, Reason};
use crate::tool::ToolInstance;

#[derive(Clone)]
pub struct Launch {
    /// What the tool sees.
    pub info: gpuinst_api::Launch,
    pub tool: &'static ToolInstance,
    pub channels: &'static Channels,
    pub kernel: Arc<Kernel>,
    pub form: Form,
    /// Whether it runs [`Prepared::with_mailbox`] in place of that form.
    pub uses_mailbox: bool,
    /// If the tool has a channel, from when the launch is ready.
    pub id: Option<Arc<LaunchId>>,
    /// Where its result goes, if that is not to be stored.
    pub diverted: Option<Arc<OnceLock<Result<Counted, Reason>>>>,
}

impl Deref for Launch {
    type Target = gpuinst_api::Launch;
    fn deref(&self) -> &Self::Target {
        &self.info
    }
}

impl Launch {
    /// `channels` are those of the tool that it is for.
    pub fn new(info: gpuinst_api::Launch, channels: &'static Channels, kernel: Arc<Kernel>) -> Self {
        let (form, uses_mailbox, id, diverted) = Default::default();
        Self { info, tool: channels.tool, channels, kernel, form, uses_mailbox, id, diverted }
    }

    /// Has it carry its arguments, if the tool needs that.
    pub fn keep(&mut self, arguments: ReadArguments) {
        let requests = &self.tool.requests;
        let keeps = requests.keeps_arguments || requests.tracking.is_some_and(|it| it.has_tensors);
        self.info.kept_arguments = keeps.then(|| arguments().ok().map(Arc::from)).flatten();
    }

    /// Whether the tool wants it instrumented.
    pub fn offer(&mut self, arguments: ReadArguments) -> bool {
        if self.tool.takes_any_launch() {
            return true;
        }
        let mut starting = Starting { launch: &mut self.info, arguments, skipped: false, default_of: None };
        match self.tool.at_launch(&mut starting) {
            None => self.tool.summary.tool_off(),
            Some(()) if starting.skipped => self.tool.summary.filtered(Filter::Tool, 1),
            Some(()) if self.dump.is_some() && !self.tool.requests.dumps => {
                self.skip(&Reason::DumpNotAllowed)
            }
            Some(()) => return true,
        }
        self.info.dump = None;
        false
    }

    /// This and the next six are only for a launch that is ready to run instrumented.
    pub fn prepared(&self) -> &Prepared {
        let prepared = self.kernel.prepared[self.tool.index].get().and_then(|it| it.as_ref().ok());
        prepared.expect("the kernel of a ready launch is prepared")
    }

    pub fn instrumented(&self) -> &Instrumented {
        let prepared = self.prepared();
        let with_mailbox =
            prepared.with_mailbox.get().filter(|_| self.uses_mailbox).and_then(|it| it.as_ref().ok());
        with_mailbox.or(prepared.tuning.tuned(self.form)).unwrap_or(&prepared.instrumented)
    }

    /// New memory that a graph node keeps. With the node's `old` lease, the copy that works in that is told of the new.
    pub fn lease_to_node(
        &self,
        (context, stream): (&ContextState, Stream),
        old: Option<&Lease>,
    ) -> Result<Lease, Reason> {
        let lease = context.resources()?.memory.lease_to_node(self.size()?, || !context.is_usable());
        let mut lease =
            lease.ok_or_else(|| Reason::of("the GPU has no room for the counters of its graph"))?;
        lease.copy = old.and_then(|old| old.copy.clone());
        self.adopt((context, stream), lease)
    }

    /// A tuned form may take its number of warps from the grid. A conditional node can run any number of times.
    pub fn can_be_tuned(&self) -> bool {
        self.prepared().instrumented.can_be_tuned && !self.is_conditional
    }

    /// Whether a later launch of its kernel would run another form.
    pub fn is_outdated(&self) -> bool {
        let tuning = &self.prepared().tuning;
        self.can_be_tuned() && (tuning.is_due() || tuning.latest() != self.form)
    }

    /// The memory that it needs.
    pub fn size(&self) -> Result<Size, Reason> {
        let Instrumented { readout, slot_count, .. } = self.instrumented();
        let slots = *slot_count as usize;
        let buffer_cells = self.prepared().plan.needs.cells(&self.choices);
        // A set is padded to whole cache lines.
        match slots.max(1).next_multiple_of(16).saturating_add(buffer_cells) {
            ..=STAGING_CELLS => {
                let warps = (self.shape.warps() as f32 * readout.adding_share()) as u64;
                Ok(Size { slots, buffer_cells, warps })
            }
            _ => Err(Reason::TooLarge((STAGING_CELLS * SLOT_BYTES) >> 20)),
        }
    }

    /// Takes a new `lease` for its own, ahead of its start on the stream.
    pub fn adopt(&self, place: (&ContextState, Stream), mut lease: Lease) -> Result<Lease, Reason> {
        let buffers = lease.buffer_address;
        let words = || self.prepared().plan.needs.words(&self.choices, buffers);
        self.instrumented().code.post(place, &mut lease, &words)?;
        Ok(lease)
    }

    /// What has it work in `lease`.
    pub fn arguments(&self, lease: &Lease) -> Result<LaunchArguments, Reason> {
        let words = self.prepared().plan.needs.words(&self.choices, lease.buffer_address);
        Ok(self.instrumented().code.arguments(lease, words)?)
    }

    /// Whether so many `warps` are too few for it to have run to its end.
    pub fn lacks_warps(&self, warps: u64) -> bool {
        if self.is_conditional {
            !warps.is_multiple_of(self.shape.warps()) || self.instrumented().readout.needs_warps()
        } else {
            warps < self.shape.warps()
        }
    }

    /// Says why its records are incomplete.
    fn explain(&self, reason: &Reason) {
        self.id.iter().for_each(|id| *id.source.problem.lock() = Some(reason.to_string().into()));
    }

    /// Notes that it runs unchanged, and says so the first time.
    pub fn skip(&self, reason: &Reason) {
        let (tool, number, name) = (self.tool, self.number, self.name());
        self.explain(reason);
        if tool.is_off() {
            tool.summary.tool_off();
        } else if tool.summary.skipped.add(reason, Some(name)) {
            tool.sink.notice(&format!("launch {number} runs unchanged: {reason} [{name}]"));
        }
    }

    /// Notes that it has run instrumented, and will have no result.
    pub fn lose(&self, reason: &Reason) {
        self.explain(reason);
        self.diverted.iter().for_each(|result| _ = result.set(Err(reason.clone())));
        self.tool.summary.lost.add(reason, Some(self.name()));
    }

    /// The driver has rejected it with `error`. `original` is what it said to the original.
    pub fn note_rejection(&self, error: &str, original: &Result<(), String>) {
        match original {
            Ok(()) => self.skip(&Reason::InstrumentedRejected(error.into())),
            Err(error) => {
                let reason = Reason::Rejected(error.clone());
                self.explain(&reason);
                self.tool.summary.rejected.add(reason, Some(self.name()));
            }
        }
    }
}
