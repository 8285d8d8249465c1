//! Chooses the places that probes watch: those that can make a NaN or an infinity which may be written out, and
//! those on its way at which it may be dropped.

mod arithmetic;
mod results;
mod stores;
mod sums;

use std::collections::BTreeMap;

use gpuinst_core::{Control, Operation, Real};
use rustc_hash::FxHashMap;

pub use self::sums::has_unchecked_sums;
use crate::answers::{self, Answer};
use crate::checks::{Check, Kind};
use crate::classes::{Classes, Encoding};
use crate::code::{ALWAYS, Code};
use crate::conversions::{self, Conversions};
use crate::deferred::{Deferred, operation};
use crate::flow::{Checkpoint, Direction, Flow, Node, Way};
use crate::gaps::Gap;
use crate::slow_paths::{self, Formula, SlowPaths};
use crate::values::{Values, registers_of};

/// What made a NaN or an infinity that a watch finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its instruction's arithmetic has made it.
    Arithmetic,
    /// A call to a slow path has.
    SlowPath(Formula),
    /// A library function has, whose argument may have been seen.
    Function { has_argument: bool },
    /// A conversion to 8 bits has.
    Conversion,
    /// An atomic sum has, unless one of these watches saw such an addend.
    Atomic(Vec<usize>),
    /// It is the result of a deferred instruction. A NaN is attributed to the one with this id.
    Deferred(usize),
    /// Unknown: the watch only sees it pass.
    Witness,
}

#[derive(Clone, Debug)]
pub struct Watch {
    /// The id of the instruction that a finding names.
    pub id: usize,
    /// The values that it covers.
    pub nodes: Vec<Node>,
    pub role: Role,
    /// Minus infinity is no finding if one of these watches saw a mask's value.
    pub masks: Vec<usize>,
    /// A NaN is none if one of these saw a NaN.
    pub arguments: Vec<usize>,
}

/// All that the tool knows of a kernel before it runs.
pub struct Watches {
    pub flow: Flow,
    pub all: Vec<Watch>,
    pub at_checkpoint: FxHashMap<Checkpoint, usize>,
}

/// The checks by the id of their instruction.
pub type Checks = BTreeMap<usize, Vec<Check>>;

pub fn choose(code: &Code, values: &Values) -> (Watches, Checks) {
    let slow_paths = slow_paths::find(code, values);
    let Conversions { mut answers, unknown } = conversions::find(code, values, &slow_paths.steps);
    answers.extend(answers::find(code, values, &slow_paths.steps));
    let flow = Flow::new(code, values, &slow_paths, &answers);
    let deferred = Deferred::new(code, values, &flow);
    let reach = |is_strict: bool| {
        flow.spread(flow.facts([(flow.out, Classes::ALL)]), Direction::Backward, |edge, later, earlier| {
            earlier | if is_strict { edge.carry.without_new_nan() } else { edge.carry }.backward(later)
        })
    };
    let (leads_out, leaves_as_it_is) = (reach(false), reach(true));
    let (all, at_checkpoint, checks) = Default::default();
    let checks_tile_sums = sums::checks_tile_sums(code);
    let mut chooser = Chooser {
        code,
        values,
        flow: &flow,
        deferred,
        checks_tile_sums,
        announced: if checks_tile_sums { sums::announced(code, &flow) } else { Vec::new() },
        leads_out,
        leaves_as_it_is,
        all,
        at_checkpoint,
        checks,
    };
    chooser.watch_deferred();
    code.blocks.iter().for_each(|block| chooser.watch_overflows(block.ids.clone()));
    chooser.watch_slow_paths(&slow_paths);
    chooser.watch_answers(answers);
    let own = || code.instructions.iter().filter(|at| !slow_paths.steps.contains(&at.id()));
    own().for_each(|at| chooser.watch_arithmetic(at, None));
    unknown.into_iter().for_each(|id| chooser.watch_gap(id, Gap::UnknownFormat));
    chooser.watch_drops();
    own().for_each(|at| chooser.watch_store(at));
    let Chooser { all, at_checkpoint, checks, .. } = chooser;
    (Watches { flow, all, at_checkpoint }, checks)
}

struct Chooser<'a> {
    code: &'a Code<'a>,
    values: &'a Values,
    flow: &'a Flow,
    deferred: Deferred,
    /// For each node, the classes that may lead to one in global memory. In the second no infinity becomes a NaN.
    leads_out: Vec<Classes>,
    leaves_as_it_is: Vec<Classes>,
    checks_tile_sums: bool,
    /// The encodings in which stores to shared memory announce large addends to bulk reductions.
    announced: Vec<Encoding>,
    all: Vec<Watch>,
    at_checkpoint: FxHashMap<Checkpoint, usize>,
    checks: Checks,
}

impl Chooser<'_> {
    fn add_watch(&mut self, id: usize, nodes: Vec<Node>, role: Role) -> usize {
        self.all.push(Watch { id, nodes, role, masks: Vec::new(), arguments: Vec::new() });
        self.all.len() - 1
    }

    fn add_check(&mut self, id: usize, watch: usize, kind: Kind) {
        self.checks.entry(id).or_default().push(Check { watch, kind });
    }

    fn watch_gap(&mut self, id: usize, gap: Gap) {
        let watch = self.add_watch(id, Vec::new(), Role::Witness);
        self.add_check(id, watch, Kind::Misses(gap));
    }

    fn nodes_of(&self, id: usize, result: &Real) -> Vec<Node> {
        registers_of(result).into_iter().filter_map(|register| self.values.written(id, register)).collect()
    }

    /// The result is checked inside the callee, since NVBit cannot always call a probe after a return.
    fn watch_slow_paths(&mut self, slow_paths: &SlowPaths) {
        let mut last_calls = BTreeMap::new();
        for call in &slow_paths.calls {
            let watch =
                self.add_watch(call.id, self.nodes_of(call.id, &call.result), Role::SlowPath(call.formula));
            self.at_checkpoint.insert(Checkpoint::Result(call.id), watch);
            self.add_check(
                call.id,
                watch,
                Kind::Calls { operands: call.operands.clone(), result: call.result.clone() },
            );
            last_calls.insert(call.callee, (watch, &call.result));
        }
        for (callee, (watch, result)) in last_calls {
            let returns = self.code.functions[callee]
                .instructions()
                .iter()
                .filter(|at| at.control() == Control::Return);
            returns.for_each(|at| self.add_check(at.id(), watch, Kind::Returns(result.clone())));
        }
    }

    fn watch_answers(&mut self, answers: Vec<Answer>) {
        for (answer, &node) in answers.into_iter().zip(&self.flow.answers) {
            if self.leads_out[node].meets(Classes::of(answer.number.into())) {
                let role = match answer.converted {
                    Some(_) => Role::Conversion,
                    None => Role::Function { has_argument: answer.argument.is_some() || answer.is_at_zero },
                };
                let watch = self.add_watch(answer.id, vec![node], role);
                for &(id, register) in &answer.bit_tests {
                    let is_float = |&node: &Node| self.flow.encodings[node].only() == Some(Encoding::F32);
                    if let Some(node) = self.values.read(id, register).filter(is_float) {
                        let witness = self.add_watch(id, vec![node], Role::Witness);
                        let guard = self.code.instructions[id].guard().unwrap_or(ALWAYS);
                        self.add_check(id, witness, Kind::Passes(register, Encoding::F32, guard));
                        self.all[watch].arguments.push(witness);
                    }
                }
                self.add_check(answer.id, watch, Kind::Answers(answer));
            }
        }
    }

    /// Watches the selections, minima and maxima that may drop what some watch has made.
    fn watch_drops(&mut self) {
        let (code, flow) = (self.code, self.flow);
        let seeds = self.all.iter().flat_map(|watch| watch.nodes.iter().map(|&node| (node, Classes::ALL)));
        let made = flow
            .spread(flow.facts(seeds), Direction::Forward, |edge, from, to| to | edge.carry.forward(from));
        let answers = flow.facts(flow.answers.iter().map(|&node| (node, true)));
        let answered = flow.spread(answers, Direction::Forward, |edge, _, to| {
            to || matches!(edge.way, Way::Copied | Way::Moved)
        });
        for edge in &flow.edges {
            // Probes at all the joins would cost too much. A function's answer is often overruled at one.
            let is_join = matches!(edge.checkpoint, Some(Checkpoint::Branch(..)));
            if is_join && !answered[edge.from]
                || !edge.carry.forward(made[edge.from]).meets(self.leads_out[edge.to])
            {
                continue;
            }
            match edge.checkpoint {
                Some(Checkpoint::Result(id)) if operation(code, id) == Some(Operation::Extreme) => {
                    self.watch_arithmetic(code.instructions[id], Some(&made));
                }
                Some(
                    checkpoint @ (Checkpoint::Choice(id, register, guard)
                    | Checkpoint::Branch(id, register, guard)),
                ) => {
                    let is_hot = self.deferred.is_deferred[id]
                        || edge.way == Way::Copied && self.deferred.makers[edge.from].is_some();
                    // What a load overwrites is mostly left over from other work, and may look like anything.
                    let is_load = !code.instructions[id].accesses().is_empty();
                    let encoding = flow.encodings[edge.from]
                        .only()
                        .filter(|it| it.format().is_some() && !is_hot && !is_load);
                    if let Some(encoding) = encoding.filter(|_| !self.at_checkpoint.contains_key(&checkpoint))
                    {
                        let watch = self.add_watch(id, vec![edge.from], Role::Witness);
                        self.at_checkpoint.insert(checkpoint, watch);
                        self.add_check(id, watch, Kind::Passes(register, encoding, guard));
                    }
                }
                _ => {}
            }
        }
    }
}
