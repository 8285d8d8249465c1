//! Graph replays, with a result for each kernel node each time.
//!
//! The program's graphs are never changed. Before a replay, the nodes of the executable graph whose
//! choice differs from last time are pointed at the instrumented kernel or back at the original. An
//! instrumented node counts into memory of its own, which one small kernel after the replay empties.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Runtime;
use super::collector::Batch;
use super::context::{ContextState, Equipment, STAGING_CELLS};
use super::graphs_in_place::Posted;
use super::outline::Slot;
use super::pending::{Launches, Pending};
use super::pool::{Loan, Size, Term};
use crate::Launch;
use crate::caller::CallSite;
use crate::cuda::{self, Current, Event, GraphExec, KernelNode, NodeKind, Stream};
use crate::engine::Start;

use super::graphs::Exec;

const NO_NODE_ALONE: &str = "it is a node of a graph";

/// A replay in which some nodes count.
pub struct Replay {
    exec: Arc<Mutex<Exec>>,
    stream: Stream,
    nodes: Nodes,
}

enum Nodes {
    Substituted { batch: Batch, launches: Vec<(Launch, usize, Loan)>, homes: Vec<Loan> },
    InPlace(Vec<Posted>),
    Sampled(Vec<Launch>),
}

impl Runtime {
    /// `None` if no node of the replay counts.
    pub fn before_replay(&self, handle: GraphExec, stream: Stream) -> Option<Replay> {
        if self.is_captured(stream) {
            return None;
        }
        let unseen =
            |reason: &str| self.pass_over(&format!("a whole graph, whose kernels are not known: {reason}"));
        let shared = self.exec(handle).or_else(|| {
            unseen("it was instantiated without a context");
            None
        })?;
        let mut guard = shared.lock();
        if guard.outline.is_err() {
            self.empty_mailboxes(&guard, stream);
        }
        let Exec { context, outline, others, strays, frozen, last, .. } = &mut *guard;
        strays.iter().for_each(|stray| self.run_unselected(stray, stream));
        let outline = outline.as_mut().map_err(|reason| unseen(reason)).ok()?;
        if others.contains(&NodeKind::Conditional) {
            self.ledger.partial.add("a graph has conditional nodes, whose kernels are not seen", None);
        }
        let _current =
            Current::new(self.driver, context.handle).map_err(|error| unseen(&error.to_string())).ok()?;

        if self.sampling.is_some() {
            let nodes = Nodes::Sampled(self.sample_replay(context, outline, stream)?);
            return Some(Replay { exec: shared.clone(), stream, nodes });
        }
        if let Some(engine) = self.engine.in_place() {
            let nodes = Nodes::InPlace(self.post(engine, &mut guard, stream)?);
            return Some(Replay { exec: shared.clone(), stream, nodes });
        }

        let (mut batch, mut launches, mut homes) = (Batch::default(), Vec::new(), Vec::new());
        let (slots, site) = (outline.slots(), CallSite::default());
        let cells = slots.iter().filter_map(|slot| slot.armed.as_ref()).map(|(_, home)| home.cells());
        let mut node = Change {
            exec: handle,
            frozen: *frozen,
            others,
            cells_left: STAGING_CELLS.saturating_sub(cells.sum()),
        };
        for slot in slots.into_iter().filter(|slot| slot.is_enabled) {
            let launch = self.select_node(context, slot, &site).and_then(|mut launch| {
                let armed = self.arm(context, slot, &mut launch, stream, &mut node);
                armed.map_err(|reason| self.skip(&launch, &reason)).ok().map(|()| launch)
            });
            if launch.is_none() && slot.armed.is_some() && frozen.is_none() {
                // If it cannot be changed back, it goes on counting and the counts are dropped.
                slot.armed
                    .take_if(|_| self.driver.set_kernel_node(handle, slot.handle, &slot.launch).is_ok());
            }
            if let Some((first_launch, home)) = &slot.armed {
                if launch.is_none() {
                    self.run_unselected(first_launch, stream);
                }
                let first = batch.add(home);
                launches.extend(launch.map(|launch| (launch, first, home.clone())));
                homes.push(home.clone());
            }
        }
        self.follow_last_replay(*last, stream).unwrap_or_else(|error| self.fail(context, &error));
        drop(guard);
        (!homes.is_empty()).then_some(Replay {
            exec: shared,
            stream,
            nodes: Nodes::Substituted { batch, launches, homes },
        })
    }

    /// A node is about to run as it did for an `earlier` launch, and its results will be dropped.
    fn run_unselected(&self, earlier: &Launch, stream: Stream) {
        drop(earlier.prepared().1.refresh(stream));
        self.retire_ticket(earlier);
    }

    pub(super) fn select_node(&self, context: &ContextState, slot: &Slot, site: &CallSite) -> Option<Launch> {
        if slot.launch.context.is_some_and(|other| other != context.handle) {
            self.pass_over("its graph node belongs to another context");
            return None;
        }
        let mut launch = self.filter(context, (slot.launch.handle, slot.launch.shape), site, true)?;
        self.forgo_passes(&launch, 0, NO_NODE_ALONE);
        let is_wanted = self.offer(&mut launch, &|| Ok(slot.launch.arguments.clone()));
        if launch.dump.is_some() {
            self.skip(&launch, &format!("it cannot be stored: {NO_NODE_ALONE}"));
            return None;
        }
        is_wanted.then_some(launch)
    }

    /// The driver orders the replays of a graph, but not our work between them.
    pub(super) fn follow_last_replay(
        &self,
        last: Option<(Stream, Event)>,
        stream: Stream,
    ) -> cuda::Result<()> {
        let elsewhere = last.filter(|&(before, _)| before != stream || stream == Stream::PER_THREAD);
        elsewhere.map_or(Ok(()), |(_, event)| self.driver.wait_for(stream, event))
    }

    /// Records the event that the next replay follows.
    pub(super) fn mark_replay(&self, exec: &mut Exec, stream: Stream) -> cuda::Result<()> {
        let event =
            exec.last.map_or_else(|| exec.context.streams.take_event(self.driver), |(_, event)| Ok(event))?;
        exec.last = Some((stream, event));
        self.driver.record(event, stream)
    }

    /// Has `slot` launch the instrumented kernel, or says why it cannot.
    fn arm(
        &self,
        context: &ContextState,
        slot: &mut Slot,
        launch: &mut Launch,
        stream: Stream,
        node: &mut Change,
    ) -> Result<(), String> {
        let equipment = self.ready(context, launch, stream)?;
        let (_, instrumented) = launch.prepared();
        let is_copied = |address| instrumented.copied_memory().iter().any(|range| range.contains(address));
        if !instrumented.copied_memory().is_empty()
            && node.others.iter().any(|o| matches!(o, NodeKind::Write(at) if is_copied(at)))
        {
            return Err("its graph writes to __constant__ variables that it reads".into());
        }
        let same_work = slot.armed.as_ref().filter(|(first, _)| {
            Arc::ptr_eq(&first.kernel, &launch.kernel) && first.choices == launch.choices
        });
        let was_tuned = same_work.map(|(first, _)| first.is_tuned);
        if was_tuned == Some(launch.is_tuned) {
            return Ok(());
        }
        self.point(equipment, slot, launch, node).or_else(|reason| {
            // The form that the node has is only slower.
            launch.is_tuned = was_tuned.ok_or(reason)?;
            launch.prepared().1.refresh(stream).map_err(|error| format!("{error:#}"))
        })
    }

    /// Points `slot` at the form of the kernel that `launch` runs, with new memory to count in.
    fn point(
        &self,
        equipment: &Equipment,
        slot: &mut Slot,
        launch: &Launch,
        node: &mut Change,
    ) -> Result<(), String> {
        if let Some(reason) = node.frozen {
            return Err(reason.into());
        }
        let home = equipment.pool.lend(launch.size()?, Term::Graph);
        let cells_left = node.cells_left + slot.armed.as_ref().map_or(0, |(_, old)| old.cells());
        let home = home.filter(|home| home.cells() <= cells_left);
        let home = home.ok_or("the memory for the counters of graphs is used up")?;
        let Start::Substitute(substitute) = launch.start(&home)? else {
            return Err("its graph node has no kernel to be pointed at".into());
        };
        let mut changed = KernelNode { handle: substitute.function, ..slot.launch.clone() };
        if changed.arguments.len() != substitute.parameter.ordinal {
            return Err("its graph node's arguments could not be read".into());
        }
        changed.arguments.push(substitute.argument().collect());
        let set = self.driver.set_kernel_node(node.exec, slot.handle, &changed);
        set.map_err(|error| format!("its graph node could not be changed: {error}"))?;
        node.cells_left = cells_left - home.cells();
        slot.armed = Some((Launch { ticket: None, ..launch.clone() }, home));
        Ok(())
    }

    /// `outcome` says why the replay did not happen, if it did not.
    pub fn after_replay(&self, replay: Replay, outcome: Result<(), String>) {
        let Replay { exec, stream, nodes } = replay;
        let exec = &mut *exec.lock();
        let (batch, launches, homes) = match nodes {
            Nodes::Substituted { batch, launches, homes } => (batch, launches, homes),
            Nodes::InPlace(posted) => return self.await_posted(exec, posted, stream, outcome),
            Nodes::Sampled(all) => return self.after_sampled_replay(&exec.context, all, stream, outcome),
        };
        if let Err(reason) = outcome {
            return launches.iter().for_each(|(launch, ..)| self.ledger.skipped.note(&reason, launch));
        }
        let context = exec.context.clone();
        let current = Current::new(self.driver, context.handle);
        match current
            .as_ref()
            .map_err(ToString::to_string)
            .and_then(|_| self.take_counts(exec, &batch, stream))
        {
            Ok(loan) => self.await_results(
                &context,
                stream,
                Pending { loan, launches: Launches::Replay(launches, homes) },
            ),
            Err(reason) => {
                // The nodes' counters are not zero, so no later replay could be trusted.
                self.end_results(&context, &reason);
                self.ledger.instrumented(launches.len() as u64);
                launches.iter().for_each(|(launch, ..)| self.ledger.lose(&reason, launch));
            }
        }
    }

    /// Moves the nodes' counts to memory that belongs to this replay alone.
    fn take_counts(&self, exec: &mut Exec, batch: &Batch, stream: Stream) -> Result<Loan, String> {
        let (driver, context) = (self.driver, &exec.context);
        let equipment = context.equipment()?;
        let loan = self.borrow(context, equipment, Size::of_slots(batch.cells()))?;
        let launched = batch.launch(driver, equipment.collector, loan.destination.address, stream);
        let taken = launched.and_then(|_| self.mark_replay(exec, stream));
        taken.map(|()| loan).map_err(|error| format!("the counts of a graph could not be taken: {error}"))
    }
}

/// What matters about its graph when a node is to be changed.
struct Change<'a> {
    exec: GraphExec,
    frozen: Option<&'static str>,
    others: &'a [NodeKind],
    cells_left: usize,
}
