//! Works out from the marks of a launch where the NaNs and infinities that it wrote out were made.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::classes::Classes;
use crate::code::Code;
use crate::flow::{Direction, Edge, Node};
use crate::marks::Marks;
use crate::probes::Sample;
use crate::slow_paths::Formula;
use crate::values::Values;
use crate::watches::{self, Role, Watch, Watches};

/// The library's functions are nested no deeper.
const MOST_CALLERS: usize = 6;

/// What is known of the operands from which a value was made, from the strongest evidence of a first cause to the
/// weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operands {
    Finite,
    /// They were not seen, and gave an infinity.
    Unseen,
    /// An infinity among them gave a NaN.
    Infinite,
    /// They were not seen, and gave a NaN, which finite ones hardly do.
    Suspect,
}

/// A place that made a NaN, or an infinity, which was then written out.
#[derive(Clone, Debug)]
pub struct Origin {
    pub id: usize,
    /// The calls that may have led to it, the innermost first. Of several, it is one whose result was written out.
    pub callers: Vec<usize>,
    pub role: Role,
    pub class: Classes,
    pub operands: Operands,
    pub sample: Option<Sample>,
    /// Whether the value of an earlier origin in the list can reach it.
    pub is_downstream: bool,
}

impl Origin {
    pub fn is_nan(&self) -> bool {
        self.class == Classes::NAN
    }

    /// Whether its divisor, or its one argument, was zero.
    pub fn is_at_zero(&self) -> bool {
        let index = usize::from(self.role == Role::SlowPath(Formula::Quotient));
        self.operands == Operands::Finite && self.sample.is_some_and(|sample| sample.operands[index] == 0.0)
    }

    pub fn times(&self) -> u64 {
        self.sample.map_or(0, |sample| sample.times)
    }
}

#[derive(Default)]
pub struct Origins {
    pub all: Vec<Origin>,
    /// Whether the launch computed with a NaN that none of its own instructions had made.
    pub has_read_nan: bool,
}

/// The watches of a kernel, with an order of its values in which each comes after those that it is made of.
pub struct Tracer {
    watches: Watches,
    /// For each node its place. Those of one cycle share it.
    order: Vec<usize>,
    calls: Vec<Call>,
}

struct Call {
    id: usize,
    /// The instructions of the callee.
    callee: Range<usize>,
    results: Vec<Node>,
}

impl Tracer {
    pub fn new(code: &Code) -> Self {
        let values = Values::new(code);
        let (watches, _) = watches::choose(code, &values);
        let mut calls = Vec::new();
        for block in &code.blocks {
            for callee in block.callees.iter().map(|&callee| code.functions[callee].instructions()) {
                let (id, first) = (block.ids.end - 1, callee[0].id());
                calls.push(Call {
                    id,
                    callee: first..first + callee.len(),
                    results: values.results(id).collect(),
                });
            }
        }
        let graph =
            DiGraph::<(), (), usize>::from_edges(watches.flow.edges.iter().map(|edge| (edge.from, edge.to)));
        let mut order = watches.flow.facts([]);
        for (place, nodes) in kosaraju_scc(&graph).iter().rev().enumerate() {
            nodes.iter().for_each(|node| order[node.index()] = place);
        }
        Self { watches, order, calls }
    }

    /// The classes that may have gone along `edge`, as they are at its end.
    fn passed(&self, marks: &Marks, edge: &Edge) -> Classes {
        match edge.checkpoint.and_then(|checkpoint| self.watches.at_checkpoint.get(&checkpoint)) {
            Some(&watch) => marks.of(watch).seen().either_sign(),
            None => Classes::ALL.only_if(edge.to != self.watches.flow.out),
        }
    }

    /// Adds to `reached` all that it may have led to.
    fn follow(&self, marks: &Marks, reached: Vec<Classes>) -> Vec<Classes> {
        self.watches.flow.spread(reached, Direction::Forward, |edge, from, to| {
            to | edge.carry.forward(from) & self.passed(marks, edge)
        })
    }

    /// What the watch with this number has made, except what masks, arguments and other threads' addends explain.
    fn made(&self, marks: &Marks, number: usize) -> Classes {
        let watch = &self.watches.all[number];
        let is_masked = watch.masks.iter().any(|&mask| marks.of(mask).saw_mask());
        let added = match &watch.role {
            Role::Atomic(addends) => addends.iter().fold(Classes::NONE, |all, &it| all | marks.of(it).seen()),
            _ => Classes::NONE,
        };
        let given =
            watch.arguments.iter().fold(Classes::NONE, |all, &it| all | marks.of(it).seen()) & Classes::NAN;
        marks.of(number).made() - Classes::MINUS.only_if(is_masked) - added - given
    }

    fn origin(&self, marks: &Marks, number: usize, class: Classes) -> Origin {
        let (watch, is_nan) = (&self.watches.all[number], class == Classes::NAN);
        let (id, operands) = match watch.role {
            Role::Deferred(id) if is_nan => (id, Operands::Suspect),
            Role::Deferred(_) | Role::Function { has_argument: false } => (watch.id, Operands::Unseen),
            _ if is_nan && !marks.of(number).made_nan_from_finite() => (watch.id, Operands::Infinite),
            _ => (watch.id, Operands::Finite),
        };
        Origin {
            id,
            callers: Vec::new(),
            role: watch.role.clone(),
            class,
            operands,
            sample: marks.sample(number, is_nan),
            is_downstream: false,
        }
    }

    fn callers(&self, mut id: usize, was_written: &[Classes]) -> Vec<usize> {
        let is_used = |call: &&Call| call.results.iter().any(|&node| !was_written[node].is_empty());
        let next = || {
            let calls = || self.calls.iter().filter(|call| call.callee.contains(&id));
            id = calls().find(is_used).or(calls().next())?.id;
            Some(id)
        };
        std::iter::from_fn(next).take(MOST_CALLERS).collect()
    }

    pub fn trace(&self, marks: &Marks) -> Origins {
        let Watches { flow, all: watches, .. } = &self.watches;
        let was_written = flow.spread(
            flow.facts([(flow.out, Classes::ALL)]),
            Direction::Backward,
            |edge, later, earlier| earlier | edge.carry.backward(later & self.passed(marks, edge)),
        );
        let (mut found, mut own) = (Vec::new(), flow.facts([]));
        for (number, watch) in watches.iter().enumerate() {
            let made = self.made(marks, number);
            let written = watch.nodes.iter().fold(Classes::NONE, |all, &node| all | was_written[node]);
            let classes = [Classes::NAN, Classes::INFINITE].map(|kind| made & written & kind);
            found.extend(
                classes
                    .into_iter()
                    .filter(|it| !it.is_empty())
                    .map(|class| (watch, self.origin(marks, number, class))),
            );
            watch.nodes.iter().for_each(|&node| own[node] |= made);
        }
        // Of the results in one loop, those of the products come last: everything else feeds them.
        let is_product =
            |origin: &Origin, watch_id: usize| matches!(origin.role, Role::Deferred(id) if id == watch_id);
        found.sort_by_key(|(watch, it)| {
            (
                watch.nodes.iter().map(|&node| self.order[node]).min(),
                it.operands,
                it.is_nan() && is_product(it, watch.id),
                it.id,
            )
        });
        let mut reached: Vec<Classes> = flow.facts([]);
        let mut all = Vec::new();
        for (index, (watch, origin)) in found.iter().enumerate() {
            // A NaN from finite numbers is no effect of an infinity that the same instruction has made.
            let is_beside = index > 0
                && std::ptr::eq(found[index - 1].0, *watch)
                && all.last().is_some_and(|it: &Origin| !it.is_downstream);
            let is_downstream = !is_beside && watch.nodes.iter().any(|&node| !reached[node].is_empty());
            if !is_downstream {
                watch.nodes.iter().for_each(|&node| reached[node] |= origin.class);
                reached = self.follow(marks, reached);
            }
            all.push(Origin {
                is_downstream,
                callers: self.callers(origin.id, &was_written),
                ..origin.clone()
            });
        }
        let own = self.follow(marks, own);
        let is_foreign = |(number, watch): (usize, &Watch)| {
            marks.of(number).seen().meets(Classes::NAN)
                && watch.role != Role::Witness
                && watch.nodes.iter().all(|&node| !own[node].meets(Classes::NAN))
        };
        Origins { all, has_read_nan: watches.iter().enumerate().any(is_foreign) }
    }
}
