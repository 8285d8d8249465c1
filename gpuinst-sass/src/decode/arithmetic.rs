//! What an instruction does with floating-point numbers, and which operands hold them.

use crate::types::Family::{self, *};
use crate::types::{Format, HalfSelect, Opcode, Operand, Part, RegisterOperand};

/// One number that an instruction computes, or one matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arithmetic {
    /// What is done.
    pub operation: Operation,
    /// Where the answer goes.
    pub result: Real,
    /// What it is computed from, in the order printed.
    pub sources: Vec<Real>,
    /// How the answer is rounded.
    pub rounding: Rounding,
    /// Whether subnormal sources count as zero.
    pub flushes: bool,
    /// Whether the answer is clamped, to the unit interval or to the largest finite number.
    pub saturates: bool,
}

/// What is done with the sources `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// `a + b`.
    Add,
    /// `a * b`, times 2 to this power.
    Multiply(i8),
    /// `a * b + c`.
    MultiplyAdd,
    /// `a` in another format.
    Convert,
    /// An integer, which is not among the sources.
    FromInteger,
    /// `a` rounded to a whole number.
    Round,
    /// The least or the greatest of the sources.
    Extreme,
    /// `a` or `b`, as a predicate says. Any 32 bits pass unchanged, so each half of a double may.
    Select,
    /// `1 / a`.
    Reciprocal,
    /// `1 / sqrt(a)`.
    ReciprocalRoot,
    /// `sqrt(a)`.
    Root,
    /// 2 to the power `a`.
    Exp2,
    /// The logarithm of `a` to base 2.
    Log2,
    /// The sine or cosine of `a` turns.
    Circular,
    /// `tanh(a)`.
    Tanh,
    /// `A * B + C`, of which each thread of the warp holds a share.
    WarpMatrix,
    /// The same for four warps (`wgmma`). The result is ready only after a later `WARPGROUP.DEPBAR`, and
    /// only `C` is among the sources.
    GroupMatrix,
}

/// The direction in which an answer is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rounding {
    /// To the nearest number.
    Nearest,
    /// Towards zero.
    Zero,
    /// Towards minus infinity.
    Down,
    /// Towards plus infinity.
    Up,
}

/// A floating-point number among the operands of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Real {
    /// Registers, a constant or an immediate, with the sign that applies to this number.
    pub operand: Operand,
    /// What its bits mean.
    pub format: Format,
    /// Where in the operand it is. An immediate is always whole.
    pub part: Part,
}

impl Real {
    /// For an operand of an instruction that has no [arithmetic](crate::Instruction::arithmetic) of its own.
    pub fn new(operand: Operand, format: Format, part: Part) -> Self {
        Self { operand, format, part }
    }
}

/// The operands of one instruction that are not predicates.
struct Values {
    opcode: Opcode,
    result: Operand,
    /// A packed immediate is one source, with its lower half first.
    sources: Vec<([Operand; 2], HalfSelect)>,
}

/// `select` gets the place of a source among the sources, and among the operands.
pub(crate) fn of(
    opcode: Opcode,
    operation: Operation,
    operands: Vec<Operand>,
    select: &dyn Fn(usize, usize) -> HalfSelect,
) -> Vec<Arithmetic> {
    let has = |wanted| opcode.has_modifier(wanted);
    let is_packed = opcode.as_str().starts_with(['H', 'V']);
    let operands = operands.into_iter().enumerate();
    let mut operands = operands.filter(|(_, operand)| !matches!(operand, Operand::Predicate(_))).peekable();
    let Some((_, result)) = operands.next() else { return Vec::new() };
    let mut sources = Vec::new();
    while let Some((index, upper)) = operands.next() {
        let is_float = |operand: &Operand| matches!(operand, Operand::Float(_));
        let lower = operands.next_if(|(_, next)| is_packed && is_float(&upper) && is_float(next));
        let select = if is_float(&upper) { HalfSelect::Plain } else { select(sources.len(), index) };
        sources.push(([lower.map_or(upper.clone(), |lower| lower.1), upper], select));
    }
    let roundings = [("RZ", Rounding::Zero), ("RM", Rounding::Down), ("RP", Rounding::Up)];
    let rounding = roundings.into_iter().find(|named| has(named.0)).map_or(Rounding::Nearest, |it| it.1);
    let arithmetic = |(result, sources): (Real, Vec<Real>)| Arithmetic {
        flushes: has("FTZ") || has("FMZ") || Family::of(opcode) == MUFU && !result.format.is_half(),
        saturates: has("SAT") || has("SATFINITE"),
        operation,
        result,
        sources,
        rounding,
    };
    Values { opcode, result, sources }.numbers().into_iter().flatten().map(arithmetic).collect()
}

pub(crate) fn operation(opcode: Opcode) -> Option<Operation> {
    let scale = |modifier: &str| match modifier.split_at_checked(1)? {
        ("M", factor) => Some(factor.parse::<u8>().ok()?.checked_ilog2()? as i8),
        ("D", divisor) => Some(-(divisor.parse::<u8>().ok()?.checked_ilog2()? as i8)),
        _ => None,
    };
    Some(match Family::of(opcode) {
        DADD | FADD | FADD2 | HADD2 | UFADD => Operation::Add,
        DMUL | FMUL | FMUL2 | HMUL2 | UFMUL => {
            Operation::Multiply(opcode.modifiers().find_map(scale).unwrap_or(0))
        }
        DFMA | FFMA | FFMA2 | HFMA2 | UFFMA => Operation::MultiplyAdd,
        F2F | F2FP | UF2F => Operation::Convert,
        I2F | I2FP | UI2F | UI2FP => Operation::FromInteger,
        FRND | UFRND => Operation::Round,
        FMNMX | FMNMX3 | HMNMX2 | UFMNMX | VHMNMX => Operation::Extreme,
        FSEL | UFSEL => Operation::Select,
        DMMA | HMMA => Operation::WarpMatrix,
        HGMMA | QGMMA => Operation::GroupMatrix,
        MUFU => match opcode.modifiers().next()? {
            "RCP" | "RCP64H" => Operation::Reciprocal,
            "RSQ" | "RSQ64H" => Operation::ReciprocalRoot,
            "SQRT" => Operation::Root,
            "EX2" => Operation::Exp2,
            "LG2" => Operation::Log2,
            "SIN" | "COS" => Operation::Circular,
            "TANH" => Operation::Tanh,
            _ => return None,
        },
        _ => return None,
    })
}

/// One of the two floats in a pair of registers. Any other operand stands for both.
fn float_of_pair(operand: &Operand, is_upper: bool) -> Real {
    let operand = match *operand {
        Operand::Register(pair @ RegisterOperand { count: 2, first, .. }) => {
            RegisterOperand { first: if is_upper { first.next() } else { first }, count: 1, ..pair }.into()
        }
        _ => operand.clone(),
    };
    Real { operand, format: Format::F32, part: Part::Whole }
}

impl Values {
    /// Each result with its sources.
    fn numbers(&self) -> Option<Vec<(Real, Vec<Real>)>> {
        use Format::{Bf16, F16, F32, F64};
        let has = |wanted| self.opcode.has_modifier(wanted);
        let named = |modifier| match modifier {
            "F64" => Some(F64),
            "F32" | "TF32" => Some(F32),
            "F16" => Some(F16),
            "BF16" | "BF16_V2" => Some(Bf16),
            _ => None,
        };
        let formats: Vec<Format> = self.opcode.modifiers().filter_map(named).collect();
        let (first, last) = (formats.first().copied(), formats.last().copied());
        let (count, family) = (self.sources.len(), Family::of(self.opcode));
        let single = |to: Format, from: Format, sources: std::ops::Range<usize>| {
            let sources =
                sources.map(|index| self.source(index, from, Part::Lower)).collect::<Option<_>>()?;
            Some((self.result(to, if to.is_half() { Part::Lower } else { Part::Whole }), sources))
        };
        Some(match family {
            DADD | DMUL | DFMA => vec![single(F64, F64, 0..count)?],
            MUFU if has("RCP64H") || has("RSQ64H") => {
                let mut source = self.source(0, F64, Part::Whole)?;
                source.part =
                    if matches!(source.operand, Operand::Float(_)) { Part::Whole } else { Part::Upper };
                vec![(self.result(F64, Part::Upper), vec![source])]
            }
            I2F | I2FP | UI2F | UI2FP => vec![single(first.unwrap_or(F32), F32, 0..0)?],
            F2F | UF2F => vec![single(first?, last?, 0..1)?],
            // Before sm_89 the opcode names neither F32 nor F16.
            F2FP if has("PACK_AB") && (last == Some(F32) || !has("F32") && formats.len() < 2) => {
                let half = |part, index| {
                    Some((
                        self.result(first.unwrap_or(F16), part),
                        vec![self.source(index, F32, Part::Whole)?],
                    ))
                };
                vec![half(Part::Lower, 1)?, half(Part::Upper, 0)?]
            }
            F2FP if formats.len() == 2 && last == Some(F32) => vec![single(first?, F32, 0..1)?],
            // One side has 8 bits.
            F2FP => return None,
            HADD2 | HFMA2 if has("F32") => vec![single(F32, F16, 0..count)?],
            HADD2 | HMUL2 | HFMA2 | HMNMX2 | VHMNMX => {
                let format = first.unwrap_or(F16);
                let half = |part| {
                    let sources = (0..count).map(|index| self.source(index, format, part));
                    Some((self.result(format, part), sources.collect::<Option<_>>()?))
                };
                vec![half(Part::Lower)?, half(Part::Upper)?]
            }
            FADD2 | FMUL2 | FFMA2 => {
                let half = |is_upper: bool| {
                    let source = |([operand, _], select): &([Operand; 2], HalfSelect)| {
                        float_of_pair(operand, is_upper != (*select == HalfSelect::Swapped))
                    };
                    (float_of_pair(&self.result, is_upper), self.sources.iter().map(source).collect())
                };
                vec![half(false), half(true)]
            }
            DMMA => vec![self.matrix(F64, &[(0, F64), (1, F64), (2, F64)])?],
            HMMA => {
                let factors = formats.get(1).copied().unwrap_or(F16);
                vec![self.matrix(first?, &[(0, factors), (1, factors), (2, first?)])?]
            }
            HGMMA | QGMMA => {
                let is_uniform = |it: &Operand| matches!(it, Operand::Register(it) if it.first.is_uniform());
                let descriptor = self.sources.iter().position(|source| is_uniform(&source.0[0]))?;
                vec![self.matrix(first?, &[(descriptor + 1, first?)])?]
            }
            _ => vec![single(first.unwrap_or(F32), first.unwrap_or(F32), 0..count)?],
        })
    }

    fn result(&self, format: Format, part: Part) -> Real {
        Real { operand: self.result.clone(), format, part }
    }

    fn matrix(&self, format: Format, sources: &[(usize, Format)]) -> Option<(Real, Vec<Real>)> {
        let whole = |&(index, format): &(usize, Format)| {
            Some(Real { operand: self.sources.get(index)?.0[0].clone(), format, part: Part::Whole })
        };
        Some((self.result(format, Part::Whole), sources.iter().map(whole).collect::<Option<_>>()?))
    }

    /// The source with this index, as the result's half `side` sees it.
    fn source(&self, index: usize, format: Format, side: Part) -> Option<Real> {
        let (halves, select) = self.sources.get(index)?;
        let mut operand = halves[usize::from(side == Part::Upper)].clone();
        let (format, part) = match select {
            _ if !format.is_half() || matches!(operand, Operand::Float(_)) => (format, Part::Whole),
            HalfSelect::Single => (Format::F32, Part::Whole),
            HalfSelect::Lower => (format, Part::Lower),
            HalfSelect::Upper => (format, Part::Upper),
            HalfSelect::Plain | HalfSelect::Swapped | HalfSelect::NegatedUpper => (format, side),
        };
        if let Operand::Register(RegisterOperand { sign, .. }) | Operand::Constant { sign, .. } = &mut operand
        {
            sign.negated ^= *select == HalfSelect::NegatedUpper && side == Part::Upper;
        }
        Some(Real { operand, format, part })
    }
}
