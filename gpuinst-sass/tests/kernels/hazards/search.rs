//! Follows every path from one instruction until it has surely read and written its registers.

use std::collections::HashSet;

use gpuinst_sass::{Control, Guard, RegisterSet};

use super::program::{Program, Step};
use super::rules::{self, HORIZON, Pipe, SCOREBOARD_DELAY};

/// The step `second` may touch a register before the step `first` is done with it.
pub struct Hazard {
    pub first: usize,
    pub second: usize,
    pub problem: String,
}

/// One path from the first instruction, about to execute the step `at`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Path {
    at: usize,
    /// Where the calls that were made on this path return to.
    returns: Vec<usize>,
    /// Since the first instruction issued, up to the horizon.
    cycles: u32,
    /// What it may still read and write.
    reads: RegisterSet,
    writes: RegisterSet,
    /// A wait for one of these scoreboards ends its reads; its writes.
    read_scoreboards: u8,
    write_scoreboards: u8,
    /// An instruction under this guard runs in none of its threads.
    excluded: Option<Guard>,
}

impl Program {
    pub fn hazards_of(&self, first: usize) -> Vec<Hazard> {
        let step = &self.steps[first];
        let is_fixed = !matches!(step.pipe, Pipe::Queued | Pipe::GroupMatrix);
        if step.is_blocking && step.pipe != Pipe::GroupMatrix {
            return Vec::new();
        }
        let start = Path {
            at: first,
            returns: Vec::new(),
            cycles: 0,
            reads: if is_fixed { step.reads } else { step.late_reads() },
            writes: step.writes,
            read_scoreboards: step.read_scoreboard | step.write_scoreboard,
            write_scoreboards: step.write_scoreboard,
            excluded: step.guard.map(|guard| Guard { negated: !guard.negated, ..guard }),
        };
        let (mut pending, mut seen, mut hazards) = (Vec::new(), HashSet::new(), Vec::new());
        self.advance(start, &mut pending);
        while let Some(mut path) = pending.pop() {
            let is_over = (path.reads | path.writes).is_empty() || is_fixed && path.cycles == HORIZON;
            let Some(second) = self.steps.get(path.at).filter(|_| !is_over) else { continue };
            if second.is_target && !seen.insert(path.clone()) {
                continue;
            }
            match if is_fixed { path.meet_in_time(step, second) } else { path.meet_after_wait(step, second) }
            {
                Some(problem) => hazards.push(Hazard { first, second: path.at, problem }),
                None => self.advance(path, &mut pending),
            }
        }
        hazards
    }

    /// Adds the ways in which `path` goes on after its step.
    fn advance(&self, mut path: Path, pending: &mut Vec<Path>) {
        let (step, next) = (&self.steps[path.at], path.at + 1);
        path.cycles = (path.cycles + step.stall).min(HORIZON);
        // Added code restores the predicates that it borrows.
        path.excluded.take_if(|guard| !step.is_added && step.writes.contains(guard.predicate));
        // A recursive call is not entered a second time, and code outside the kernel cannot be.
        let skips_call =
            step.control == Control::Call && (step.targets.is_empty() || path.returns.contains(&next));
        let mut taken =
            if step.targets.is_empty() && path.returns.is_empty() { None } else { Some(path.clone()) };
        match (step.control, &mut taken) {
            (Control::Next | Control::Exit, _) | (_, None) => {}
            (Control::Call, _) if skips_call => {}
            (control, Some(taken)) => {
                let returned = if control == Control::Return { taken.returns.pop() } else { None };
                taken.returns.extend((control == Control::Call).then_some(next));
                let targets = if returned.is_some() { returned.as_slice() } else { &step.targets };
                pending.extend(targets.iter().map(|&at| Path { at, ..taken.clone() }));
            }
        }
        if step.is_conditional || skips_call {
            let cycles = if skips_call && !step.is_conditional { HORIZON } else { path.cycles };
            pending.push(Path { at: next, cycles, ..path });
        }
    }
}

impl Path {
    fn shares_threads_with(&self, step: &Step) -> bool {
        self.excluded.is_none() || self.excluded != step.guard
    }

    /// What is wrong if `second` issues now, after a `first` that has a fixed latency.
    fn meet_in_time(&mut self, first: &Step, second: &Step) -> Option<String> {
        let checks: [(_, _, fn(&_, &_, _) -> _); 3] = [
            ("a read after a write", self.writes & second.reads, rules::read_after_write),
            ("a write after a write", self.writes & second.writes, rules::write_after_write),
            ("a write after a read", self.reads & second.writes, rules::write_after_read),
        ];
        for (kind, registers, latency) in checks.into_iter().filter(|check| !check.1.is_empty()) {
            let needed = registers.iter().map(|register| latency(first, second, register)).max()?;
            if self.cycles < needed && self.shares_threads_with(second) {
                return Some(format!("{kind} after {} cycles of {needed}", self.cycles));
            }
        }
        if second.guard.is_none() {
            self.writes = self.writes - second.writes;
        }
        None
    }

    /// The same after a `first` that only a wait can be sure of.
    fn meet_after_wait(&mut self, first: &Step, second: &Step) -> Option<String> {
        let waits =
            if self.cycles >= SCOREBOARD_DELAY || second.family == "DEPBAR" { second.waits } else { 0 };
        let is_group = first.pipe == Pipe::GroupMatrix;
        if waits & self.write_scoreboards != 0 || is_group && second.opcode.starts_with("WARPGROUP.DEPBAR") {
            (self.reads, self.writes) = Default::default();
        } else if waits & self.read_scoreboards != 0 || second.drains_queue_of(first) {
            self.reads = RegisterSet::EMPTY;
            // The predicate of a generic atomic tells which memory its address is in.
            if first.family == "ATOM" {
                self.writes = self.writes.iter().filter(|register| !register.is_predicate()).collect();
            }
        }
        let (mut reads_in_order, mut writes_in_order) = (false, false);
        if second.pipe == first.pipe && (is_group || !(second.reads | second.writes).is_empty()) {
            reads_in_order = first.read_queue == second.read_queue;
            writes_in_order =
                is_group || first.write_queue.is_some() && first.write_queue == second.write_queue;
        }
        let accumulates = is_group && writes_in_order || first.family == "DMMA" && second.family == "DMMA";
        writes_in_order |= accumulates;
        let checks = [
            ("a read before a result has arrived", self.writes & second.reads, accumulates),
            ("a write before a result has arrived", self.writes & second.writes, writes_in_order),
            (
                "a write before a source has been read",
                self.reads & second.writes,
                reads_in_order || writes_in_order,
            ),
        ];
        // A wait for a later instruction of the same queue covers this one too.
        if reads_in_order {
            self.read_scoreboards |= second.read_scoreboard | second.write_scoreboard;
        }
        if writes_in_order {
            self.write_scoreboards |= second.write_scoreboard;
        }
        let failed = checks.into_iter().find(|(_, registers, is_safe)| !is_safe && !registers.is_empty());
        // Where threads have different texture handles, a loop runs the instruction once for each group.
        // Another round may be that of its copy on the converged path.
        let is_copy = first.bits == second.bits && first.is_added != second.is_added;
        let is_next_group = (std::ptr::eq(first, second) || is_copy)
            && first.guard.is_some()
            && first.read_queue.contains("TEX");
        failed.filter(|_| self.shares_threads_with(second) && !is_next_group).map(|check| check.0.into())
    }
}
