//! Notes the PyTorch operator and the Python line of each launch, so that a finding can name them.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpuinst_api::CodeObject;
use gpuinst_cuda::{Effect, GraphExec, Node, Request, Target, pytorch};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::captured::Captured;
use crate::caller::{self, Frames, LaunchSite, NodeSites};
use crate::context::{ContextState, Process, Resources};
use crate::interface::{Extension, Offering, ProgramCall};
use crate::launch::{Launcher, Switch};
use crate::tool::ToolSet;

/// The replay that a thread is starting.
struct Replay {
    nodes: Arc<NodeSites>,
    /// The launch number of its first node, and how many have got one.
    first: u64,
    reached: usize,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs launch graphs from their own destructors.
    static REPLAY: &'static RefCell<Option<Replay>> = Box::leak(Box::default());
}

pub struct Callers {
    tools: &'static ToolSet,
    process: &'static Process,
    switch: &'static Switch,
    captured: Captured<LaunchSite>,
    execs: Mutex<FxHashMap<GraphExec, Arc<NodeSites>>>,
    follows_operators: AtomicBool,
    is_guest: bool,
}

impl Callers {
    pub fn new(Launcher { selector, lifecycle, .. }: &Launcher) -> Option<Self> {
        let (tools, switch, process) = (selector.tools, selector.switch, lifecycle.contexts.process);
        let (captured, execs, follows_operators) = Default::default();
        let is_wanted = tools.iter().any(|tool| tool.findings.is_some());
        is_wanted.then_some(Self {
            tools,
            process,
            switch,
            captured,
            execs,
            follows_operators,
            is_guest: lifecycle.is_guest,
        })
    }

    /// The program may load PyTorch at any time.
    fn follow_operators(&self) {
        if !self.switch.is_asleep() && !self.follows_operators.swap(true, Relaxed) {
            self.follows_operators.store(pytorch::follow_operators(caller::operator_ended), Relaxed);
        }
    }

    /// It holds for the launches from the one with this number on.
    fn note(&self, number: u64, site: LaunchSite, nodes: Option<Arc<NodeSites>>) {
        self.tools
            .iter()
            .filter_map(|tool| tool.findings)
            .for_each(|log| log.note_site(number, (site.clone(), nodes.clone())));
    }
}

fn here() -> LaunchSite {
    LaunchSite::here(Frames::None, true)
}

impl Extension for Callers {
    fn context_opened(&self, _: &ContextState, _: &Resources) {
        self.follow_operators();
    }

    fn kernel_found(&self, _: &ContextState, _: &Target) -> Option<CodeObject> {
        self.follow_operators();
        None
    }

    /// A replay that repeats the last one offers no node, and has the sites of that one.
    fn before_call(&self, call: ProgramCall) {
        match call.request {
            Request::Replay { exec, .. } if !self.switch.is_asleep() => {
                let (first, nodes) =
                    (self.tools.next_launch(), self.execs.lock().entry(exec).or_default().clone());
                // Reading the line of a replay takes another thread, and so a tenth of a millisecond.
                self.note(first, LaunchSite::here(Frames::None, !nodes.is_whole()), Some(nodes.clone()));
                REPLAY.with(|it| it.replace(Some(Replay { nodes, first, reached: 0 })));
            }
            Request::Replay { .. } => drop(REPLAY.with(|it| it.take())),
            Request::DestroyExec(exec) => drop(self.execs.lock().remove(&exec)),
            _ => {}
        }
    }

    fn node_reached(&self, _: Node) {
        REPLAY.with(|it| it.borrow_mut().iter_mut().for_each(|replay| replay.reached += 1));
    }

    fn after_call(&self, call: ProgramCall, effect: Option<&Effect>) {
        effect.into_iter().for_each(|_| self.captured.note(self.process, call, |_| here()));
    }

    fn launch_repeated(&self, number: u64) {
        self.note(number, here(), None);
    }

    fn before_offer(&self, Offering { launch, node }: Offering) {
        match node {
            Some(node) => REPLAY.with(|replay| {
                let Some(Replay { nodes, first, reached }) = &*replay.borrow() else { return };
                let (site, place) = (self.captured.get(node), reached - 1);
                // Other threads may have taken numbers between those of the nodes.
                if launch.number != first + place as u64 {
                    self.note(launch.number, site.clone().unwrap_or_default(), None);
                }
                nodes.set(place, site);
            }),
            // Later tools get the launch on a thread of ours.
            None if launch.tool.index == 0 => self.note(launch.number, here(), None),
            None => {}
        }
    }

    fn exiting(&self) {
        // At the end of the process, PyTorch may have destroyed its list of callbacks.
        if self.follows_operators.swap(true, Relaxed) && self.is_guest {
            pytorch::leave_operators();
        }
    }
}
