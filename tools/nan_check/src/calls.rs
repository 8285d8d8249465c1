//! The calls that carry out a check.

use gpuinst_core::arg::{self, List, Word};
use gpuinst_core::{
    Call, ContextBuffer, Format, Instruction, LaunchBuffer, Operand, Operation, Part, Plan, Real, Sign,
};

use crate::probes::{self, Found, Kept};
use crate::steps::{Rule, Step};

// As in nan_check.cu.
const UPPER: u32 = 4;
const NEGATED: u32 = 8;
const ABSOLUTE: u32 = 16;
const PRESENT: u32 = 32;
const SECOND: u32 = 1 << 24;
const NAN_ONLY: u32 = 2 << 24;
const FROM_INFINITY: u32 = 4 << 24;
/// Two halves for each lane of each seat.
pub const KEPT: usize = 2 * 32 * 16_384;

#[derive(Default)]
pub struct Buffers {
    pub seats: ContextBuffer<Kept>,
    pub table: LaunchBuffer<Found>,
}

/// The byte that says how to read `real`.
fn form(real: &Real) -> u32 {
    let (format, sign) = match real.operand {
        Operand::Register(it) => (real.format, it.sign),
        Operand::Constant { sign, .. } => (real.format, sign),
        _ => (Format::F64, Sign::default()),
    };
    let code =
        [Format::F64, Format::F32, Format::F16].iter().position(|&it| it == format).unwrap_or(3) as u32;
    let flags = [(real.part == Part::Upper, UPPER), (sign.negated, NEGATED), (sign.absolute, ABSOLUTE)];
    flags.into_iter().filter(|flag| flag.0).fold(code | PRESENT, |all, flag| all | flag.1)
}

fn forms(reals: &[Real]) -> u32 {
    reals.iter().rev().fold(0, |all, real| all << 8 | form(real))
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

fn list(real: &Real) -> List {
    arg::registers(if let Operand::Register(it) = real.operand {
        it.registers().collect()
    } else {
        Vec::new()
    })
}

impl Buffers {
    pub fn plan(&self, plan: &mut Plan, at: &Instruction, step: &Step) {
        let (Self { seats, table }, site) = (self, at.id() as u32);
        let guarded = |call: Call| if at.guard().is_some() { call.if_guard() } else { call };
        match step {
            Step::Computes(it, _) if it.operation == Operation::WarpMatrix => {
                for (index, source) in (0_u32..).zip(&it.sources) {
                    plan.before(
                        at,
                        guarded(probes::keep_matrix(seats, site, form(source), index, list(source))),
                    );
                }
                plan.after(
                    at,
                    guarded(probes::check_matrix(seats, table, site, form(&it.result), list(&it.result))),
                );
            }
            Step::Computes(it, rule) => {
                let half = if it.result.part == Part::Upper { SECOND } else { 0 };
                let [[a, a_high], [b, b_high], [c, c_high]] =
                    [0, 1, 2].map(|index| words(it.sources.get(index)));
                let keep =
                    probes::keep(seats, site, forms(&it.sources) | half, a, a_high, b, b_high, c, c_high);
                plan.before(at, guarded(keep));
                let rule = match rule {
                    Rule::Plain => 0,
                    Rule::NanOnly => NAN_ONLY,
                    Rule::NanFromInfinity => NAN_ONLY | FROM_INFINITY,
                };
                let [low, high] = words(Some(&it.result));
                plan.after(
                    at,
                    guarded(probes::check(seats, table, site, form(&it.result) | half | rule, low, high)),
                );
            }
            Step::Divides(operands) => {
                let [[a, a_high], [b, b_high]] = operands.each_ref().map(|it| words(Some(it)));
                plan.before(at, guarded(probes::divide(table, site, forms(operands), a, a_high, b, b_high)));
            }
            Step::Reads(real, id) => {
                plan.before(at, probes::check_ready(table, *id as u32, form(real), list(real)))
            }
        }
    }
}
