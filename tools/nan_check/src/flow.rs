//! A data-flow graph of the paths by which a NaN or an infinity can get from each value of a kernel to global memory.

use gpuinst_core::Family::*;
use gpuinst_core::{
    AccessKind, Arithmetic, Control, Family, Guard, Instruction, Operand, Operation, Register, Space,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::answers::{Answer, integers};
use crate::classes::{Carry, Encoding, Encodings};
use crate::code::{ALWAYS, Code};
use crate::ranges::sign_of;
use crate::slow_paths::SlowPaths;
use crate::values::{Source, Values, moved, read_operands, registers_of};

/// A value, or one of the further places that [`Flow`] has.
pub type Node = usize;

/// The integer instructions with which code packs, unpacks and exchanges floating-point numbers.
const BIT_OPERATIONS: [Family; 16] =
    [IADD3, IMAD, LEA, LOP3, MOV, MOVM, PRMT, R2UR, REDUX, SHF, SHFL, ULOP3, UPRMT, USHF, VIADD, VIMNMX];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The same thread has the same bits, in a register or in local memory.
    Copied,
    /// An instruction selects, shifts or exchanges the bits.
    Moved,
    /// The bits go through shared memory, or out.
    Stored,
    /// An instruction computes with the number.
    Computed,
}

/// A place at which a probe can see whether a number really went along an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checkpoint {
    /// The result of the instruction with this id.
    Result(usize),
    /// What is in a register before that instruction, which passes it on only if the guard holds.
    Choice(usize, Register, Guard),
    /// The same at the last instruction of a block, whose guard selects one particular successor.
    Branch(usize, Register, Guard),
    /// The word with this index among those that it stores.
    Word(usize, usize),
    /// What its bulk or tensor copy takes out.
    Tile(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    pub carry: Carry,
    pub way: Way,
    /// The id of the instruction that reads `from`, and from which register.
    pub read: Option<(usize, Register)>,
    pub checkpoint: Option<Checkpoint>,
}

pub struct Flow {
    pub edges: Vec<Edge>,
    /// For each node, the indices of the edges that leave it, and of those that lead to it.
    pub leaving: Vec<Vec<usize>>,
    pub entering: Vec<Vec<usize>>,
    /// What each node's bits may be.
    pub encodings: Vec<Encodings>,
    /// Stands for all of global memory.
    pub out: Node,
    /// Stands for all of shared memory.
    pub shared: Node,
    /// The node of each answer.
    pub answers: Vec<Node>,
}

/// The registers whose contents `at` stores or adds to memory.
pub fn stored_registers(at: &Instruction) -> Vec<Register> {
    let mut general = read_operands(at).into_iter().filter(|it| !it.first.is_uniform());
    // A swap names what it expects first.
    let is_swap = at.opcode().has_modifier("CAS") || at.opcode().has_modifier("CAST");
    let data = if is_swap { general.next_back() } else { general.next() };
    data.map(|it| it.registers().collect()).unwrap_or_default()
}

/// By how many bits `at` shifts a word to the right, if it always does the same.
pub fn shifts_right(at: &Instruction) -> Option<i64> {
    let is_shift = at.opcode().as_str().starts_with("SHF.R");
    is_shift.then(|| integers(at).next())?
}

/// Whether `at` moves the upper half of a word to the lower, as code does that rounds to bf16 by itself.
pub fn takes_upper_half(at: &Instruction) -> bool {
    let selects =
        |operand: &Operand| matches!(operand, Operand::Integer(selector) if selector & 0xff == 0x32);
    shifts_right(at) == Some(16) || at.family() == PRMT && at.operands().iter().any(selects)
}

/// What `arithmetic` does to the classes of its source with this index. `fixed` has the sources that are constants.
fn carry(at: &Instruction, arithmetic: &Arithmetic, fixed: &[Option<f64>], index: usize) -> Carry {
    let is_finite = |index: usize| fixed.get(index).copied().flatten().is_some_and(f64::is_finite);
    let are_others_finite = (0..fixed.len()).all(|other| other == index || is_finite(other));
    let product = || match fixed.get(index ^ 1).copied().flatten() {
        Some(factor) if factor > 0.0 => Carry::SAME,
        Some(factor) if factor < 0.0 => Carry::SAME.negated(),
        _ => Carry::EITHER_SIGN.or_nan(),
    };
    let summed = |carry: Carry| if are_others_finite { carry } else { carry.or_nan() };
    let rising = Carry { plus: Carry::SAME.plus, ..Carry::NAN };
    let carry = match arithmetic.operation {
        _ if at.opcode().has_modifier("SAT") => Carry::NOTHING,
        _ if arithmetic.saturates => Carry::NAN,
        Operation::Multiply(_) => product(),
        Operation::MultiplyAdd if index < 2 => summed(product()),
        Operation::Add | Operation::MultiplyAdd => summed(Carry::SAME),
        Operation::Extreme if are_others_finite && !at.opcode().has_modifier("NAN") => {
            Carry { nan: Carry::NOTHING.nan, ..Carry::SAME }
        }
        Operation::Extreme | Operation::Convert | Operation::Round => Carry::SAME,
        Operation::Reciprocal | Operation::Tanh => Carry::NAN,
        Operation::Exp2 => rising,
        Operation::Root | Operation::Log2 => Carry { minus: Carry::NAN.nan, ..rising },
        Operation::ReciprocalRoot | Operation::Circular => Carry::NAN.or_nan(),
        _ => Carry::EITHER_SIGN.or_nan(),
    };
    carry.after(sign_of(&arithmetic.sources[index]))
}

impl Flow {
    pub fn new(code: &Code, values: &Values, slow_paths: &SlowPaths, answers: &[Answer]) -> Self {
        let first = values.all.len();
        let [out, shared, indexed_writes, local_writes] = std::array::from_fn(|index| first + index);
        let (edges, slots, encodings) =
            (Vec::new(), FxHashMap::default(), vec![Encodings::default(); first + 4]);
        let mut builder =
            Builder { code, values, edges, encodings, out, shared, indexed_writes, local_writes, slots };
        builder.add_merges();
        for at in code.instructions.iter().filter(|at| !slow_paths.steps.contains(&at.id())) {
            builder.add_instruction(at);
        }
        for call in &slow_paths.calls {
            let Some(to) = registers_of(&call.result).first().and_then(|&it| values.written(call.id, it))
            else {
                continue;
            };
            builder.encodings[to] = Encoding::of(call.result.format).into();
            for register in call.operands.iter().flat_map(registers_of) {
                let checkpoint = Some(Checkpoint::Result(call.id));
                builder.add_read(
                    call.id,
                    register,
                    to,
                    (Carry::EITHER_SIGN.or_nan(), Way::Computed),
                    checkpoint,
                );
            }
        }
        let bytes =
            FxHashSet::from_iter(answers.iter().filter(|it| it.converted.is_some()).map(|it| it.result));
        let answers = answers.iter().map(|answer| builder.add_answer(answer)).collect();
        let Builder { edges, encodings, .. } = builder;
        let (mut leaving, mut entering) =
            (vec![Vec::new(); encodings.len()], vec![Vec::new(); encodings.len()]);
        for (index, edge) in edges.iter().enumerate() {
            leaving[edge.from].push(index);
            entering[edge.to].push(index);
        }
        let mut flow = Self { edges, leaving, entering, encodings: Vec::new(), out, shared, answers };
        flow.encodings = flow.spread(encodings, Direction::Forward, |edge, from, to| match edge.read {
            // A conversion may get its subnormal results from the bits of a float.
            _ if bytes.contains(&edge.to) => from.narrow() | to,
            _ if edge.way == Way::Computed => to,
            Some((id, _)) if edge.way == Way::Moved && takes_upper_half(code.instructions[id]) => {
                from.halved() | to
            }
            _ => from | to,
        });
        flow
    }

    /// Updates each node's entry of `facts` from its neighbours until none changes. `step` gets an edge, the fact
    /// at the end that the search has come from, and that at the other, for which it gives the new one.
    pub fn spread<T: Copy + PartialEq + Default>(
        &self,
        mut facts: Vec<T>,
        direction: Direction,
        step: impl Fn(&Edge, T, T) -> T,
    ) -> Vec<T> {
        let mut open: Vec<Node> = (0..facts.len()).filter(|&node| facts[node] != T::default()).collect();
        while let Some(node) = open.pop() {
            let edges =
                if direction == Direction::Forward { &self.leaving[node] } else { &self.entering[node] };
            for edge in edges.iter().map(|&index| &self.edges[index]) {
                let next = if direction == Direction::Forward { edge.to } else { edge.from };
                let fact = step(edge, facts[node], facts[next]);
                if fact != std::mem::replace(&mut facts[next], fact) {
                    open.push(next);
                }
            }
        }
        facts
    }

    /// A fact for each node, which is the default but for `seeds`.
    pub fn facts<T: Copy + Default>(&self, seeds: impl IntoIterator<Item = (Node, T)>) -> Vec<T> {
        let mut facts = vec![T::default(); self.leaving.len()];
        seeds.into_iter().for_each(|(node, fact)| facts[node] = fact);
        facts
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

struct Builder<'a> {
    code: &'a Code<'a>,
    values: &'a Values,
    edges: Vec<Edge>,
    /// For each node, what its own instruction makes.
    encodings: Vec<Encodings>,
    out: Node,
    shared: Node,
    /// What is written to local memory at a computed address, and at any.
    indexed_writes: Node,
    local_writes: Node,
    /// The words of the stack, by their function and offset.
    slots: FxHashMap<(usize, i32), Node>,
}

impl Builder<'_> {
    fn add_node(&mut self, encodings: Encodings) -> Node {
        self.encodings.push(encodings);
        self.encodings.len() - 1
    }

    fn add(&mut self, from: Node, to: Node, way: Way, checkpoint: Option<Checkpoint>) {
        self.edges.push(Edge { from, to, carry: Carry::SAME, way, read: None, checkpoint });
    }

    fn add_read(
        &mut self,
        id: usize,
        register: Register,
        to: Node,
        (carry, way): (Carry, Way),
        checkpoint: Option<Checkpoint>,
    ) {
        let edge = |from| Edge { from, to, carry, way, read: Some((id, register)), checkpoint };
        self.edges.extend(self.values.read(id, register).map(edge));
    }

    fn add_merges(&mut self) {
        let values = self.values;
        for (to, definition) in values.all.iter().enumerate().filter(|it| !it.1.register.is_predicate()) {
            let mut checkpoints = [None, None];
            if let Source::Guarded(id) = definition.source {
                let at = self.code.instructions[id];
                let guard = at.guard().filter(|guard| guard.predicate.number() < 7);
                let is_changed = values.operands(at).contains(&definition.inputs[0]);
                let kept =
                    guard.filter(|_| !is_changed).map(|guard| Guard { negated: !guard.negated, ..guard });
                checkpoints[0] = kept.map(|guard| Checkpoint::Choice(id, definition.register, guard));
                if let Some(Operand::Register(source)) = moved(at) {
                    checkpoints[1] = guard.map(|guard| Checkpoint::Choice(id, source.first, guard));
                }
            }
            for (index, &from) in definition.inputs.iter().enumerate() {
                let checkpoint = match (definition.source, definition.blocks.get(index)) {
                    (Source::Joined(block), Some(&Some(before))) => {
                        self.branch(before, block, definition.register)
                    }
                    _ => checkpoints.get(index).copied().flatten(),
                };
                self.add(from, to, Way::Copied, checkpoint);
            }
        }
    }

    /// Where to see what `register` brings from the block `from` to the block `to`.
    fn branch(&self, from: usize, to: usize, register: Register) -> Option<Checkpoint> {
        let last = self.code.last_of(from);
        let guard = match last.conditions()[..] {
            [guard] if last.control() == Control::Branch && last.is_decided_by_conditions() => {
                let goes_on =
                    to == from + 1 && last.target() != Some(self.code.instructions[last.id() + 1].offset());
                (to != from + 1 || goes_on).then_some(Guard { negated: guard.negated != goes_on, ..guard })?
            }
            _ => ALWAYS,
        };
        (!last.writes().contains(register)).then_some(Checkpoint::Branch(last.id(), register, guard))
    }

    fn add_answer(&mut self, answer: &Answer) -> Node {
        let node = self.add_node(answer.encoding.into());
        let carry = Carry::EITHER_SIGN.or_nan();
        self.edges.extend(answer.converted.map(|from| Edge {
            from,
            to: node,
            carry,
            way: Way::Computed,
            read: None,
            checkpoint: None,
        }));
        let (carry, way) = (Carry::EITHER_SIGN, Way::Copied);
        self.edges.push(Edge { from: node, to: answer.result, carry, way, read: None, checkpoint: None });
        node
    }

    fn add_instruction(&mut self, at: &Instruction) {
        let (id, values) = (at.id(), self.values);
        let Some(result) = values.results(id).find(|&it| values.writer(it) == Some(id)) else {
            return self.add_accesses(at);
        };
        let registers = || read_operands(at).into_iter().flat_map(|operand| operand.registers());
        match at.family() {
            FSEL | SEL => self.add_selection(at, result),
            HGMMA | QGMMA | HMMA | DMMA => self.add_matrix(at),
            _ if !self.code.arithmetic[id].is_empty() => self.add_arithmetic(at),
            // One side has 8 bits, to which the hardware saturates.
            F2FP => {
                let names = [("E4M3", Encoding::E4m3), ("E5M2", Encoding::E5m2), ("F16", Encoding::F16)];
                let encoding =
                    at.opcode().modifiers().find_map(|it| names.into_iter().find(|name| name.0 == it));
                self.encodings[result] = encoding.map(|it| it.1.into()).unwrap_or_default();
                let carry = if at.opcode().has_modifier("SATFINITE") { Carry::NAN } else { Carry::SAME };
                registers()
                    .for_each(|register| self.add_read(id, register, result, (carry, Way::Computed), None));
            }
            // What is left of a number after such a shift is no longer one.
            _ if shifts_right(at).is_some_and(|bits| bits % 16 != 0) => {}
            name if BIT_OPERATIONS.contains(&name) => {
                let carry = if matches!(name, LOP3 | ULOP3) { Carry::EITHER_SIGN } else { Carry::SAME };
                registers()
                    .for_each(|register| self.add_read(id, register, result, (carry, Way::Moved), None));
            }
            _ => self.add_accesses(at),
        }
    }

    fn add_selection(&mut self, at: &Instruction, result: Node) {
        let [_, a, b, Operand::Predicate(condition)] = &at.operands()[..] else { return };
        for (arm, is_second) in [(a, false), (b, true)] {
            let Operand::Register(arm) = arm else { continue };
            let guard = Guard { predicate: condition.first, negated: condition.sign.inverted != is_second };
            let checkpoint = (condition.count > 0).then_some(Checkpoint::Choice(at.id(), arm.first, guard));
            self.add_read(at.id(), arm.first, result, (Carry::SAME.after(arm.sign), Way::Moved), checkpoint);
        }
    }

    fn add_arithmetic(&mut self, at: &Instruction) {
        let (id, code) = (at.id(), self.code);
        for arithmetic in &code.arithmetic[id] {
            let result = registers_of(&arithmetic.result).first().and_then(|&it| self.values.written(id, it));
            let Some(to) = result else { continue };
            self.encodings[to] = Encoding::of(arithmetic.result.format).into();
            let fixed = Vec::from_iter(arithmetic.sources.iter().map(|source| self.values.fixed(id, source)));
            for (index, source) in arithmetic.sources.iter().enumerate() {
                let how = (carry(at, arithmetic, &fixed, index), Way::Computed);
                for register in registers_of(source) {
                    self.add_read(id, register, to, how, Some(Checkpoint::Result(id)));
                }
            }
        }
    }

    /// Each result depends on all the factors, and on one accumulator.
    fn add_matrix(&mut self, at: &Instruction) {
        let (id, code) = (at.id(), self.code);
        let Some(arithmetic) = code.arithmetic[id].first() else { return };
        let accumulators = arithmetic.sources.last().map(registers_of).unwrap_or_default();
        let factors = self.add_node(Encodings::default());
        let (carry, checkpoint) = (Carry::EITHER_SIGN.or_nan(), Some(Checkpoint::Result(id)));
        let in_registers = match arithmetic.operation {
            Operation::GroupMatrix => {
                self.add(self.shared, factors, Way::Stored, None);
                let general =
                    read_operands(at).into_iter().flat_map(|it| it.registers()).filter(|it| !it.is_uniform());
                Vec::from_iter(general.filter(|it| !accumulators.contains(it)))
            }
            _ => arithmetic.sources.iter().take(2).flat_map(registers_of).collect(),
        };
        in_registers
            .into_iter()
            .for_each(|it| self.add_read(id, it, factors, (Carry::SAME, Way::Computed), None));
        for (index, register) in registers_of(&arithmetic.result).into_iter().enumerate() {
            let Some(to) = self.values.written(id, register) else { continue };
            self.encodings[to] = Encoding::of(arithmetic.result.format).into();
            self.edges.push(Edge { from: factors, to, carry, way: Way::Computed, read: None, checkpoint });
            if let Some(&accumulator) = accumulators.get(index) {
                self.add_read(id, accumulator, to, (Carry::SAME.or_nan(), Way::Computed), checkpoint);
            }
        }
    }

    /// The node for a word of local memory, if its address is the stack pointer plus a constant.
    fn slot(&mut self, at: &Instruction, word: usize) -> Option<Node> {
        let address = at.accesses().first()?.address?;
        let is_fixed = address.base?.register == Register::General(1) && address.uniform.is_none();
        let key = is_fixed.then(|| (self.code.function_of(at.id()), address.offset / 4 + word as i32))?;
        if !self.slots.contains_key(&key) {
            let node = self.add_node(Encodings::default());
            self.add(self.indexed_writes, node, Way::Copied, None);
            self.add(node, self.local_writes, Way::Copied, None);
            self.slots.insert(key, node);
        }
        self.slots.get(&key).copied()
    }

    fn add_accesses(&mut self, at: &Instruction) {
        let (id, accesses) = (at.id(), at.accesses());
        let has = |space, kinds: &[AccessKind]| {
            accesses.iter().any(|it| it.space == space && kinds.contains(&it.kind))
        };
        if at.bulk_copy().is_some() {
            if has(Space::Global, &[AccessKind::Store, AccessKind::Atomic]) {
                self.add(self.shared, self.out, Way::Stored, Some(Checkpoint::Tile(id)));
            }
            return;
        }
        let [access] = &accesses[..] else { return };
        if matches!(access.kind, AccessKind::Store | AccessKind::Atomic) {
            for (word, register) in stored_registers(at).into_iter().enumerate() {
                let (checkpoint, same) = (Some(Checkpoint::Word(id, word)), Carry::SAME);
                let places = match access.space {
                    Space::Shared => vec![(self.shared, Way::Stored, checkpoint)],
                    Space::Local => match self.slot(at, word) {
                        Some(slot) => vec![(slot, Way::Copied, None)],
                        None => {
                            [self.indexed_writes, self.local_writes].map(|to| (to, Way::Copied, None)).into()
                        }
                    },
                    Space::Generic => {
                        let inside = [self.shared, self.indexed_writes, self.local_writes]
                            .map(|to| (to, Way::Stored, None));
                        inside.into_iter().chain([(self.out, Way::Stored, checkpoint)]).collect()
                    }
                    _ => vec![(self.out, Way::Stored, checkpoint)],
                };
                places.into_iter().for_each(|(to, way, checkpoint)| {
                    self.add_read(id, register, to, (same, way), checkpoint)
                });
            }
        }
        if matches!(access.kind, AccessKind::Load | AccessKind::Atomic) {
            for (word, to) in Vec::from_iter(self.values.results(id)).into_iter().enumerate() {
                if matches!(access.space, Space::Shared | Space::Generic) {
                    self.add(self.shared, to, Way::Stored, None);
                }
                if matches!(access.space, Space::Local | Space::Generic) {
                    let slot = (access.space == Space::Local).then(|| self.slot(at, word)).flatten();
                    self.add(slot.unwrap_or(self.local_writes), to, Way::Copied, None);
                }
            }
        }
    }
}
