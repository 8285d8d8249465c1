//! Notes the PyTorch operator and the Python line of each launch, so that a finding can name them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpuinst_api::CodeObject;
use gpuinst_cuda::{Effect, Request, Target, pytorch};

use super::captured::Captured;
use crate::caller::{self, Frames, LaunchSite};
use crate::context::{ContextState, Process, Resources};
use crate::interface::{Extension, Offering, ProgramCall};
use crate::launch::{Launcher, Switch};
use crate::tool::ToolSet;

pub struct Callers {
    tools: &'static ToolSet,
    process: &'static Process,
    switch: &'static Switch,
    captured: Captured<LaunchSite>,
    follows_operators: AtomicBool,
    is_guest: bool,
}

impl Callers {
    pub fn new(Launcher { selector, lifecycle, .. }: &Launcher) -> Option<Self> {
        let (tools, switch, process) = (selector.tools, selector.switch, lifecycle.contexts.process);
        let (captured, follows_operators) = Default::default();
        let is_wanted = tools.iter().any(|tool| tool.findings.is_some());
        is_wanted.then_some(Self {
            tools,
            process,
            switch,
            captured,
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
    fn note(&self, number: u64, site: &LaunchSite) {
        self.tools
            .iter()
            .filter_map(|tool| tool.findings)
            .for_each(|log| log.note_site(number, site.clone()));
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

    /// A replay that repeats the last one offers no node.
    fn before_call(&self, call: ProgramCall) {
        if matches!(call.request, Request::Replay { .. }) && !self.switch.is_asleep() {
            self.note(self.tools.next_launch(), &here());
        }
    }

    fn after_call(&self, call: ProgramCall, effect: Option<&Effect>) {
        effect.into_iter().for_each(|_| self.captured.note(self.process, call, |_| here()));
    }

    fn follows_launches(&self) -> bool {
        true
    }

    fn before_offer(&self, Offering { launch, node, .. }: Offering) {
        match node {
            Some(node) => self.captured.get(node).iter().for_each(|site| self.note(launch.number, site)),
            // Later tools get the launch on a thread of ours.
            None if launch.tool.index == 0 => self.note(launch.number, &here()),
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
