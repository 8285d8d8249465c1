//! A probe's code, what it needs, and the same code in other registers.

use super::globals::ProbeVariables;
use super::link::{self, Linked};
use super::simplify::{Addition, Simplified, simplify};
use super::{inline, uniform_spill};
use crate::arch::{ALL_SCOREBOARDS, Arch, Flow, Op, SCOREBOARDS, STACK_POINTER, Word};
use crate::container::Cubin;
use crate::decode::Instruction;
use crate::rewrite::probing::Call;
use crate::types::{Family, Refusal, Register, RegisterSet};

/// A longer probe is called, so that places with the same free registers share one copy.
const MAX_INLINE: usize = 48;

/// A compiled probe, ready to be put into kernels.
#[derive(Debug, Default)]
pub struct ProbeCode {
    pub(super) bodies: Vec<Body>,
    /// Faster forms for the last thread of a warp, where there are any.
    pub(super) endings: Vec<Body>,
}

impl ProbeCode {
    /// Reads the probe `name` for kernels of `arch`. The `cubins` hold it under different limits on its registers.
    pub fn read(
        arch: &'static Arch,
        cubins: &[Cubin],
        name: &str,
        variables: &ProbeVariables,
    ) -> Result<Self, Refusal> {
        let mut code = Self::default();
        for cubin in cubins {
            let added = code.add(arch, cubin, name, variables);
            added.map_err(|problem| Refusal::Probe { name: name.into(), problem: problem.into() })?;
        }
        Ok(code)
    }

    fn add(
        &mut self,
        arch: &'static Arch,
        cubin: &Cubin,
        name: &str,
        variables: &ProbeVariables,
    ) -> Result<(), Refusal> {
        if cubin.architecture() != arch.probes_of {
            return Err(Refusal::Architecture(cubin.architecture()));
        }
        let linked = link::link(arch, &cubin.elf, name, variables)?;
        let body = Body::callable(arch, &linked)?;
        if self.bodies.iter().all(|known| known.words != body.words) {
            let ending = |(words, has_frame)| Body::new(arch, words, if has_frame { body.stack } else { 0 });
            self.endings.extend(inline::as_ending(arch, &linked.words).map(ending));
            let simple = |has_ones| Body::simplified(arch, &linked, has_ones);
            let simple = [simple(false), simple(true).filter(Body::needs_ones)];
            self.bodies.extend([body].into_iter().chain(simple.into_iter().flatten()));
            if let Some(spilling) = uniform_spill::add_spills(arch, &linked) {
                self.bodies.push(Body { spills_uniforms: true, ..Body::callable(arch, &spilling)? });
            }
        }
        Ok(())
    }
}

/// Registers that must stay consecutive. The first's number is a multiple of their count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub first: Register,
    pub count: u8,
}

impl Group {
    /// The smallest group that holds `count` registers from `first`.
    pub fn around(first: Register, count: u8) -> Self {
        let (low, high) = (first.number(), first.number() + (count - 1));
        let count = ((low ^ high) + 1).next_power_of_two();
        Self { first: first.with_number(low & !(count - 1)), count }
    }

    pub fn members(self) -> impl Iterator<Item = Register> {
        (0..self.count).map(move |n| self.first.with_number(self.first.number() + n))
    }

    pub fn contains(self, register: Register) -> bool {
        register.with_number(register.number() & !(self.count - 1)) == self.first
    }

    /// Leaves only the groups that no other holds, the largest first.
    pub fn merge(groups: &mut Vec<Self>) {
        groups.sort_by_key(|group| (std::cmp::Reverse(group.count), group.first));
        let mut covered = RegisterSet::EMPTY;
        groups.retain(|group| {
            let is_new = !covered.contains(group.first);
            covered |= group.members().collect();
            is_new
        });
    }
}

/// The probe under one limit on its registers.
#[derive(Debug, Default)]
pub struct Body {
    pub words: Vec<Word>,
    /// Whether it is called and returns. Otherwise it is inlined.
    pub is_called: bool,
    /// Whether its threads may diverge, and others of the warp may run meanwhile.
    pub has_branches: bool,
    /// Whether it saves and restores its uniform registers and predicates itself.
    pub spills_uniforms: bool,
    pub stack: u32,
    /// What it names, apart from the stack pointer.
    pub groups: Vec<Group>,
    names_stack_pointer: bool,
    /// The predicates that it names through a mask, and so cannot be given other numbers.
    pub pinned: RegisterSet,
    /// Its convergence barriers, as a mask.
    pub barriers: u16,
    /// If it is [simplified](simplify), the addition that each word stands for. Otherwise this is empty.
    pub additions: Vec<Option<Addition>>,
    /// The registers in which it needs no argument.
    pub ignored: RegisterSet,
}

impl Body {
    fn simplified(arch: &Arch, Linked { words, stack, .. }: &Linked, has_ones: bool) -> Option<Self> {
        let code =
            Instruction::decode_all(arch, words).ok().filter(|it| it.len() <= MAX_INLINE && *stack == 0)?;
        let straight = inline::if_converted(arch, &inline::inline(arch, &code).ok()?)?;
        let Simplified { steps, inputs } = simplify(arch, &straight, has_ones)?;
        let (words, additions) = steps.into_iter().unzip();
        Some(Self { additions, ignored: RegisterSet::ALL - inputs, ..Self::new(arch, words, 0) })
    }

    /// Whether it adds the pair in which the kernel keeps 1.
    pub fn needs_ones(&self) -> bool {
        self.additions.iter().flatten().any(|it| it.amount.is_none())
    }

    /// The predicates that its `ELECT`s set.
    pub fn elected(&self, arch: &Arch) -> impl Iterator<Item = Register> {
        let elections = self.words.iter().filter(|&&word| arch.has_form(word, Op::Elect(0)));
        elections.filter_map(|word| arch.decode(word.0)?.writes.iter().next())
    }

    /// Whether `call` can be made with it.
    pub fn serves(&self, call: &Call) -> bool {
        self.additions.iter().flatten().all(|it| call.result.is_none() && it.slot(call).is_some())
    }

    fn callable(arch: &Arch, Linked { words, stack, .. }: &Linked) -> Result<Self, Refusal> {
        let code = Instruction::decode_all(arch, words)?;
        let is_called = code.len() > MAX_INLINE || code.iter().any(|it| it.flow == Flow::Call);
        let words = if is_called { words.clone() } else { inline::inline(arch, &code)? };
        let is_for_warp = |word: &Word| arch.has_form(*word, Op::ToUniform(0, 0)) && word.guard().is_some();
        let words =
            inline::if_converted(arch, &words).filter(|it| !it.iter().any(is_for_warp)).unwrap_or(words);
        let has_branches = Instruction::decode_all(arch, &words)?.iter().any(|it| it.flow != Flow::Next);
        let words = if is_called || has_branches { words } else { arch.without_nops(&words) };
        Ok(Self { is_called, has_branches, ..Self::new(arch, words, *stack) })
    }

    /// Code that is inlined, and lets no other thread run.
    fn new(arch: &Arch, words: Vec<Word>, stack: u32) -> Self {
        let (mut groups, mut pinned, mut barriers) = (Vec::new(), RegisterSet::EMPTY, 0);
        for &word in &words {
            let known = groups.len();
            arch.rename(word, |first, count| {
                groups.push(Group::around(first, count));
                first.number()
            });
            let named = groups[known..].iter().flat_map(|group| group.members()).collect();
            pinned |= arch.decode(word.0).map_or(RegisterSet::EMPTY, |it| (it.reads | it.writes) - named);
            barriers |= arch.operands.barrier(word).map_or(0, |field| 1 << word.field(field));
        }
        let names_stack_pointer = groups.extract_if(.., |group| group.contains(STACK_POINTER)).count() > 0;
        groups.extend(pinned.iter().map(|first| Group { first, count: 1 }));
        Group::merge(&mut groups);
        Self { words, stack, groups, names_stack_pointer, pinned, barriers, ..Self::default() }
    }

    /// Whether it needs `stack_pointer` in a general register of its own.
    pub fn needs_copy_of(&self, stack_pointer: Register) -> bool {
        self.names_stack_pointer && stack_pointer.is_uniform()
    }

    /// Whether other threads of the warp may run during `call`.
    pub fn may_diverge(&self, call: &Call) -> bool {
        self.has_branches || !call.only_if.is_empty()
    }

    /// The code with other registers, and with `scoreboards` and convergence `barriers` in place of its own.
    pub fn renamed(
        &self,
        arch: &Arch,
        register: impl Fn(Register) -> u8,
        scoreboards: &[u8],
        barriers: &[u8],
    ) -> Vec<Word> {
        let scoreboard = |own: u8| scoreboards[usize::from(own) % scoreboards.len()];
        let barrier = |own: u32| barriers[(self.barriers & ((1 << own) - 1)).count_ones() as usize];
        let used = self.words.iter().flat_map(|word| word.scoreboards()).fold(0, |mask, own| mask | 1 << own);
        let change = |&word: &Word| {
            let mut new = arch.rename(word, |first, _| register(first));
            if let Some(field) = arch.operands.barrier(new) {
                new = new.with_field(field, barrier(new.field(field)).into());
            }
            // Nothing of the probe may be in flight when the program has its registers back.
            let is_return = arch.decode(word.0).is_some_and(|it| Family::of(it.opcode) == Family::RET);
            let waits = if is_return { ALL_SCOREBOARDS } else { word.wait_mask() } & used;
            let waits = (0..SCOREBOARDS).filter(|own| waits >> own & 1 == 1).map(scoreboard);
            new.with_scoreboards(scoreboard, waits.fold(0, |mask, new| mask | 1 << new))
        };
        self.words.iter().map(change).collect()
    }
}
