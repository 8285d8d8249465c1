//! The calls that carry out a check.

use gpuinst_core::arg::{self, List, Word};
use gpuinst_core::{
    Call, ContextBuffer, CopySide, Format, Guard, Instruction, LaunchBuffer, Operand, Operation,
};
use gpuinst_core::{Part, Plan, Real, Register, Space};

use crate::checks::{Check, Kind};
use crate::classes::Encoding;
use crate::code::ALWAYS;
use crate::probes::{self, Kept, Sample, Summary};
use crate::ranges::sign_of;
use crate::watches::{Role, Watches};

// As in nan_numbers.cuh and nan_check.cu.
const UPPER: u32 = 8;
const NEGATED: u32 = 16;
const ABSOLUTE: u32 = 32;
const PRESENT: u32 = 64;
const UNLESS: u32 = 128;
const SECOND: u32 = 1 << 24;
const CONVERTS: u32 = 2 << 24;
/// Two entries, one for each half of a packed pair, for each lane of each warp slot.
pub const KEPT: usize = 2 * 32 * 16_384;
/// Each launch's buffers are read back, so they are kept small.
const MOST_SAMPLES: usize = 128;

#[derive(Default)]
pub struct Buffers {
    pub seats: ContextBuffer<Kept>,
    /// The last is the summary, and the others are the marks.
    pub marks: LaunchBuffer<Summary>,
    pub samples: LaunchBuffer<Sample>,
}

/// Plans the calls of one kernel.
pub struct Calls<'a> {
    buffers: &'a Buffers,
    /// The index of the summary, and the number of samples, which is a power of 2.
    summary: usize,
    samples: usize,
}

/// The byte that says how to read `real`.
fn form(real: &Real) -> u32 {
    let format = if matches!(real.operand, Operand::Float(_)) { Format::F64 } else { real.format };
    let sign = sign_of(real);
    let flags = [(real.part == Part::Upper, UPPER), (sign.negated, NEGATED), (sign.absolute, ABSOLUTE)];
    flags
        .into_iter()
        .filter(|flag| flag.0)
        .fold(Encoding::of(format) as u32 | PRESENT, |all, flag| all | flag.1)
}

/// The lower and the upper word of a number.
fn words(real: Option<&Real>) -> [Word; 2] {
    let Some(real) = real else { return [0.into(), 0.into()] };
    let word = |index: u32| match real.operand {
        Operand::Register(it) => it.registers().nth(index as usize).map_or(0.into(), arg::register),
        Operand::Constant { bank, offset, .. } => arg::constant_bank(bank, u32::from(offset) + 4 * index),
        Operand::Float(it) => ((it.value().to_bits() >> (32 * index)) as u32).into(),
        _ => 0.into(),
    };
    match (real.format, real.part) {
        _ if matches!(real.operand, Operand::Float(_)) => [word(0), word(1)],
        (Format::F64, Part::Whole) => [word(0), word(1)],
        (Format::F64, _) => [0.into(), word(0)],
        _ => [word(0), 0.into()],
    }
}

fn four(registers: impl IntoIterator<Item = Option<Register>>) -> [Word; 4] {
    let mut registers = registers.into_iter();
    std::array::from_fn(|_| registers.next().flatten().map_or(0.into(), arg::register))
}

fn list(real: &Real) -> List {
    arg::registers(if let Operand::Register(it) = real.operand {
        it.registers().collect()
    } else {
        Vec::new()
    })
}

/// The halves of a pair keep their operands in different places.
fn second(result: &Real) -> u32 {
    if result.part == Part::Upper { SECOND } else { 0 }
}

fn unless(guard: Guard) -> u32 {
    if guard.negated { UNLESS } else { 0 }
}

fn sums_form(encoding: Option<Encoding>, unannounced: &[Encoding]) -> u32 {
    unannounced.iter().fold(encoding.map_or(0, |it| it as u32), |all, &it| all | 256 << it as u32)
}

/// The arguments that describe a bulk or tensor copy from shared memory.
#[derive(Clone)]
struct Tile {
    source: Word,
    /// 0 unless it goes to a tensor.
    map: arg::Wide,
    registers: List,
    form: u32,
}

impl Tile {
    fn of(at: &Instruction) -> Option<Self> {
        let sides = at.bulk_copy()?.sides;
        let source =
            sides.iter().find_map(|side| if let &CopySide::Shared(it) = side { Some(it) } else { None })?;
        let (registers, form) =
            arg::copy(at, sides.iter().position(|side| !matches!(side, CopySide::Shared(_)))?)?;
        let map = sides
            .iter()
            .find_map(|side| if let &CopySide::Tensor { map, .. } = side { Some(map) } else { None });
        Some(Self {
            source: arg::register(source),
            map: arg::pair(map.unwrap_or(Register::URZ)),
            registers,
            form,
        })
    }
}

fn guarded(at: &Instruction, call: Call) -> Call {
    if at.guard().is_some() { call.if_guard() } else { call }
}

impl<'a> Calls<'a> {
    pub fn new(buffers: &'a Buffers, watches: &Watches) -> Self {
        let makers = watches.all.iter().filter(|watch| watch.role != Role::Witness).count();
        // With few places, each may need a sample for NaN and one for infinity. With many, most need none.
        let samples = (2 * makers).min(16 + makers / 3).next_power_of_two().min(MOST_SAMPLES);
        Self { buffers, summary: watches.all.len().div_ceil(size_of::<Summary>()), samples }
    }

    fn summary(&self) -> arg::Pointer<Summary> {
        self.buffers.marks.at(self.summary)
    }

    fn samples(&self) -> arg::Pointer<Sample> {
        self.buffers.samples.at(self.samples - 1)
    }

    pub fn plan(&self, plan: &mut Plan, at: &Instruction, check: &Check) {
        let tag = (check.watch << 8 | self.samples) as u32;
        let (seats, summary, samples) = (&self.buffers.seats, self.summary(), self.samples());
        match &check.kind {
            Kind::Computes { arithmetic: it, .. } if it.operation == Operation::WarpMatrix => {
                for (index, source) in (0_u32..).zip(&it.sources) {
                    plan.before(
                        at,
                        guarded(at, probes::keep_matrix(seats, tag, form(source), index, list(source))),
                    );
                }
                let call =
                    probes::check_matrix(seats, summary, samples, tag, form(&it.result), list(&it.result));
                plan.after(at, guarded(at, call));
            }
            Kind::Computes { arithmetic: it, .. } => {
                let flags = if it.operation == Operation::Convert { CONVERTS } else { 0 };
                self.plan_operation(plan, at, tag, (&it.sources, &it.result), flags);
            }
            Kind::Applies { operands, result } => self.plan_operation(plan, at, tag, (operands, result), 0),
            Kind::Calls { operands, result } => self.plan_keep(plan, at, tag, operands, second(result)),
            Kind::Returns(result) => {
                let [low, high] = words(Some(result));
                let call = probes::check_returned(
                    seats,
                    summary,
                    samples,
                    tag,
                    form(result) | second(result),
                    low,
                    high,
                );
                plan.before(at, guarded(at, call));
            }
            &Kind::Receives(register, encoding, classes) => {
                let form = encoding as u32 | u32::from(classes.bits()) << 4;
                plan.before(at, probes::check_result(summary, samples, tag, form, arg::register(register)));
            }
            Kind::Answers(answer) => {
                let (only_if, [low, high]) =
                    (answer.only_if.unwrap_or(ALWAYS), words(answer.argument.as_ref()));
                let form = answer.argument.as_ref().map_or(0, form) | unless(only_if);
                let condition = arg::predicate(only_if.predicate);
                let call = probes::check_answer(
                    summary,
                    samples,
                    tag,
                    form,
                    low,
                    high,
                    answer.least,
                    answer.number,
                    condition,
                );
                plan.before(at, guarded(at, call));
            }
            &Kind::Passes(register, encoding, guard) => {
                let form = encoding as u32 | unless(guard) | 0xf00;
                plan.before(
                    at,
                    probes::observe(
                        summary,
                        tag,
                        form,
                        arg::register(register),
                        arg::predicate(guard.predicate),
                    ),
                );
            }
            Kind::Masks(real) => {
                let [low, high] = words(Some(real));
                plan.before(at, guarded(at, probes::observe_lowest(summary, tag, form(real), low, high)));
            }
            Kind::Stores { words, encoding, bytes, space, is_summed } => {
                let masks =
                    words.iter().rev().fold(0, |all, word| all << 4 | word.map_or(0, |_| (1 << bytes) - 1));
                let to = [Space::Global, Space::Shared, Space::Generic]
                    .iter()
                    .position(|it| it == space)
                    .unwrap_or(0);
                let (form, [a, b, c, d]) =
                    (*encoding as u32 | (to as u32) << 4 | masks << 8, four(words.iter().copied()));
                let call = match space {
                    Space::Global | Space::Generic => {
                        probes::store(summary, tag, form, arg::address(0), a, b, c, d)
                    }
                    _ => probes::store(summary, tag, form, 0_u64, a, b, c, d),
                };
                plan.before(at, guarded(at, call));
                if *is_summed {
                    let [a, b, c, d] = four(words.iter().copied());
                    plan.before(
                        at,
                        guarded(at, probes::announce(self.summary(), *encoding as u32, a, b, c, d)),
                    );
                }
            }
            Kind::Adds { words, encoding } => {
                let form = *encoding as u32 | (4 * words.len() as u32 / encoding.bytes()) << 4;
                let [a, b, c, d] = four(words.iter().copied().map(Some));
                plan.before(at, guarded(at, probes::keep_sum(seats, tag, form, arg::address(0), a, b, c, d)));
                // The slot's stored owner shows whether the guard was true, which the instruction may have overwritten.
                let call = probes::check_sum(seats, summary, samples, tag, form);
                plan.after(
                    at,
                    if at.guard().is_some_and(|it| at.writes().contains(it.predicate)) {
                        call
                    } else {
                        guarded(at, call)
                    },
                );
            }
            Kind::Copies => {
                let Some(Tile { source, map, registers, form }) = Tile::of(at) else { return };
                plan.before(at, guarded(at, probes::store_tile(summary, tag, source, map, registers, form)));
            }
            Kind::AddsTile { encoding, unannounced } => {
                let Some(tile) = Tile::of(at) else { return };
                let sums = sums_form(*encoding, unannounced);
                let Tile { source, map, registers, form } = tile.clone();
                let call = probes::keep_tile_sums(seats, summary, tag, sums, source, map, registers, form);
                plan.before(at, guarded(at, call));
                let (summary, Tile { source, registers, form, .. }) = (self.summary(), tile);
                let call =
                    probes::check_tile_sums(seats, summary, samples, tag, sums, source, registers, form);
                plan.after(at, guarded(at, call));
            }
            &Kind::Misses(gap) => plan.before(at, guarded(at, probes::note_gap(summary, gap as u32))),
        }
    }

    fn plan_keep(&self, plan: &mut Plan, at: &Instruction, tag: u32, sources: &[Real], flags: u32) {
        let forms = sources.iter().rev().fold(0, |all, real| all << 8 | form(real));
        let [[a, a_high], [b, b_high], [c, c_high]] = [0, 1, 2].map(|index| words(sources.get(index)));
        plan.before(
            at,
            guarded(
                at,
                probes::keep(&self.buffers.seats, tag, forms | flags, a, a_high, b, b_high, c, c_high),
            ),
        );
    }

    fn plan_operation(
        &self,
        plan: &mut Plan,
        at: &Instruction,
        tag: u32,
        (sources, result): (&[Real], &Real),
        flags: u32,
    ) {
        let (seats, flags) = (&self.buffers.seats, flags | second(result));
        self.plan_keep(plan, at, tag, sources, flags);
        let [low, high] = words(Some(result));
        plan.after(
            at,
            guarded(
                at,
                probes::check(seats, self.summary(), self.samples(), tag, form(result) | flags, low, high),
            ),
        );
    }

    /// Adds a fast path of small test probes to an instruction that range bounds cannot cover.
    pub fn plan_tests(&self, plan: &mut Plan, at: &Instruction, checks: &[Check]) {
        let test = |check: &Check| match &check.kind {
            Kind::Copies => Some(probes::is_nothing_staged(self.summary())),
            Kind::AddsTile { encoding, unannounced } => Some(probes::has_small_addends(
                self.summary(),
                sums_form(*encoding, unannounced),
                Tile::of(at)?.map,
            )),
            Kind::Stores { words, encoding, .. } if encoding.format().is_none() => {
                let [a, b, c, d] = four(words.iter().copied());
                Some(match encoding {
                    Encoding::E4m3 => probes::are_finite_bytes(0x7f7f_7f7f_u32, a, b, c, d),
                    Encoding::E5m2 => probes::are_finite_bytes(0x7c7c_7c7c_u32, a, b, c, d),
                    _ => probes::are_finite_fnuz(a, b, c, d),
                })
            }
            _ => None,
        };
        plan.shortcut_by(at, &checks.iter().map(test).collect::<Option<Vec<_>>>().unwrap_or_default());
    }
}
