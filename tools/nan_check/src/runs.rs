//! Finds the stretches of a block in which nothing can be found, as long as a few numbers are moderate.
//!
//! A product of numbers below 2^31 is far from overflow, and so are many steps after it. So a warp tests what
//! enters a run, and only if that fails does it make the calls around each instruction.

use std::collections::HashMap;
use std::ops::Range;

use gpuinst_core::{Arithmetic, Bound, Format, Holder, Instruction, Limit, Operand, Operation, Part, Real};
use gpuinst_core::{Register, RegisterSet};

use crate::magnitudes::{self, fixed, holders, largest};
use crate::steps::Step;

/// More than rounding adds to a result, in any format.
const ROUNDING: f64 = 1.01;

#[derive(Default)]
pub struct Run {
    /// The indices in its block, up to the last instruction with a check.
    pub indices: Range<usize>,
    pub bounds: Vec<Bound>,
    /// The greatest magnitude of each number that is finite. One that is not leads to no finding.
    known: HashMap<Holder, Vec<(Format, Part, f64)>>,
    written: RegisterSet,
}

/// `steps` has the checks of each instruction of `block`. An instruction that is in no run always has its calls.
pub fn of(block: &[Instruction], steps: &[Vec<Step>]) -> Vec<Run> {
    let (mut runs, mut open) = (Vec::new(), None::<Run>);
    for (index, (at, steps)) in block.iter().zip(steps).enumerate() {
        if steps.is_empty() {
            open.iter_mut().for_each(|run| run.pass(at, Vec::new()));
        } else if !open.as_mut().is_some_and(|run| run.take(index, at, steps)) {
            runs.extend(open.take());
            let mut run = Run { indices: index..index, ..Run::default() };
            if run.take(index, at, steps) {
                open = Some(run);
            } else if let Some(guard) = at.guard().filter(|guard| !guard.predicate.is_uniform()) {
                let (holder, limit) = (Holder::Register(Register::General(0)), Limit::MagnitudeBelow(0.0));
                let never =
                    Bound { holder, format: Format::F32, part: Part::Whole, limit, only_if: Some(guard) };
                runs.push(Run { indices: index..index + 1, bounds: vec![never], ..Run::default() });
            }
        }
        if !at.can_be_doubled() {
            runs.extend(open.take());
        }
    }
    runs.into_iter().chain(open).collect()
}

/// The magnitude that an unknown factor is asked to stay below, for a result in this format.
fn moderate(format: Format) -> f64 {
    2_f64.powi(match format {
        Format::F16 => 7,
        Format::F64 => 200,
        _ => 31,
    })
}

/// Each word of `real`, with each half of it that counts.
fn cells(real: &Real) -> impl Iterator<Item = (Holder, Part)> + use<> {
    let parts: &[Part] = match real.part {
        _ if !real.format.is_half() => &[Part::Whole],
        Part::Whole => &[Part::Lower, Part::Upper],
        Part::Lower => &[Part::Lower],
        Part::Upper => &[Part::Upper],
    };
    holders(real).into_iter().flat_map(move |holder| parts.iter().map(move |&part| (holder, part)))
}

impl Run {
    /// Makes `at` its last instruction, if bounds at its start can rule out all of `steps`.
    fn take(&mut self, index: usize, at: &Instruction, steps: &[Step]) -> bool {
        let (mut bounds, mut results) = (Vec::new(), Vec::new());
        for step in steps {
            let is_ruled_out = match step {
                Step::Computes(arithmetic, _) => self
                    .result(arithmetic, &mut bounds)
                    .map(|most| results.push((arithmetic.result.clone(), most))),
                Step::Divides([a, b]) => {
                    let most = moderate(Format::F32);
                    let least = fixed(b).or_else(|| {
                        self.ask(b, Limit::MagnitudeAbove(1.0 / most), &mut bounds).map(|()| 1.0 / most)
                    });
                    let quotient = self.magnitude(a, most, &mut bounds).zip(least).map(|(a, b)| a / b);
                    quotient.filter(|&it| it * ROUNDING < largest(Format::F32)).map(drop)
                }
                // What is known may not be finite, but what is asked for is.
                Step::Reads(real, _) => {
                    let most =
                        if real.format == Format::F16 { largest(real.format) } else { moderate(real.format) };
                    self.ask(real, Limit::MagnitudeBelow(most), &mut bounds)
                }
            };
            if is_ruled_out.is_none() {
                return false;
            }
        }
        bounds.into_iter().for_each(|bound| self.require(bound));
        self.pass(at, results);
        self.indices.end = index + 1;
        true
    }

    fn require(&mut self, bound: Bound) {
        if let Limit::MagnitudeBelow(most) = bound.limit {
            self.known.entry(bound.holder).or_default().push((bound.format, bound.part, most));
        }
        match self.bounds.iter_mut().find(|other| Bound { part: other.part, ..bound } == **other) {
            Some(other) if other.part != bound.part => other.part = Part::Whole,
            Some(_) => {}
            None => self.bounds.push(bound),
        }
    }

    /// Notes what `at` writes. `results` are those that its checks have given a magnitude.
    fn pass(&mut self, at: &Instruction, mut results: Vec<(Real, f64)>) {
        for arithmetic in at.arithmetic() {
            let known = |source: &Real| {
                fixed(source)
                    .or(self.known(source))
                    .or((source.format == Format::F16).then(|| largest(Format::F16)))
            };
            let is_checked = results.iter().any(|it| it.0 == arithmetic.result);
            // Clamping makes the largest finite number of an infinity.
            if !is_checked && !arithmetic.saturates {
                let sources: Vec<f64> =
                    arithmetic.sources.iter().map(|it| known(it).unwrap_or(f64::INFINITY)).collect();
                let most =
                    magnitudes::of_result(arithmetic.operation, &sources).filter(|most| most.is_finite());
                results.extend(most.map(|most| (arithmetic.result, most * ROUNDING)));
            }
        }
        // Where the guard fails, the old value stays.
        let kept = |(real, most): (Real, f64)| match at.guard() {
            Some(_) => self.known(&real).map(|old| (real, most.max(old))),
            None => Some((real, most)),
        };
        let results: Vec<(Real, f64)> =
            results.into_iter().filter(|it| it.1.is_finite()).filter_map(kept).collect();
        self.written |= at.writes();
        at.writes().iter().for_each(|register| drop(self.known.remove(&Holder::Register(register))));
        for (real, most) in results {
            cells(&real).for_each(|(holder, part)| {
                self.known.entry(holder).or_default().push((real.format, part, most))
            });
        }
    }

    fn known_cell(&self, format: Format, (holder, part): (Holder, Part)) -> Option<f64> {
        let all = self.known.get(&holder)?.iter().filter(|it| (it.0, it.1) == (format, part));
        all.map(|it| it.2).reduce(f64::min)
    }

    fn known(&self, real: &Real) -> Option<f64> {
        let each: Option<Vec<f64>> = cells(real).map(|cell| self.known_cell(real.format, cell)).collect();
        each?.into_iter().reduce(f64::max)
    }

    fn bound(&self, format: Format, (holder, part): (Holder, Part), limit: Limit) -> Option<Bound> {
        let is_as_it_came = !matches!(holder, Holder::Register(register) if self.written.contains(register));
        is_as_it_came.then_some(Bound { holder, format, part, limit, only_if: None })
    }

    /// Has `source`, with its sign, keep `limit`. `None` unless it has that value from the start of the run.
    fn ask(&self, source: &Real, limit: Limit, bounds: &mut Vec<Bound>) -> Option<()> {
        let sign = match source.operand {
            Operand::Register(it) if it.count > 0 => it.sign,
            Operand::Constant { sign, .. } => sign,
            _ => return None,
        };
        let limit = match limit {
            Limit::Above(value) if sign.negated => Limit::Below(-value),
            Limit::Below(value) if sign.negated => Limit::Above(-value),
            _ => limit,
        };
        let limit = match limit {
            Limit::Above(value) if sign.absolute => Limit::MagnitudeAbove(value),
            Limit::Below(value) if sign.absolute => Limit::MagnitudeBelow(value),
            _ => limit,
        };
        cells(source)
            .try_for_each(|cell| self.bound(source.format, cell, limit).map(|bound| bounds.push(bound)))
    }

    /// The greatest magnitude of `source`. What is not known is asked to be below `most`.
    fn magnitude(&self, source: &Real, most: f64, bounds: &mut Vec<Bound>) -> Option<f64> {
        let of_cell = |cell| match self.known_cell(source.format, cell) {
            Some(known) => Some(known),
            None if most > largest(source.format) => Some(largest(source.format)),
            None => self
                .bound(source.format, cell, Limit::MagnitudeBelow(most))
                .map(|bound| bounds.push(bound))
                .map(|()| most),
        };
        fixed(source).or_else(|| {
            cells(source).map(of_cell).collect::<Option<Vec<f64>>>()?.into_iter().reduce(f64::max)
        })
    }

    /// The greatest magnitude of a result that is sure to be no finding. It is infinite where nothing is known.
    fn result(&self, arithmetic: &Arithmetic, bounds: &mut Vec<Bound>) -> Option<f64> {
        let Arithmetic { operation, result, sources, .. } = arithmetic;
        let (most, least) = (moderate(result.format), f64::from(f32::MIN_POSITIVE));
        let special = match operation {
            Operation::Reciprocal => Some((Limit::MagnitudeAbove(1.0 / most), most)),
            Operation::ReciprocalRoot => Some((Limit::Above(most.powi(-2)), most)),
            Operation::Root => {
                Some((Limit::Above(if arithmetic.flushes { -least } else { 0.0 }), f64::INFINITY))
            }
            Operation::Log2 => Some((Limit::Above(least), 128.0)),
            Operation::Exp2 => Some((Limit::Below(most.log2()), most)),
            _ => None,
        };
        if let Some((limit, most)) = special {
            return self.ask(&sources[0], limit, bounds).map(|()| most * ROUNDING);
        }
        let top = largest(result.format);
        let fixed_factor = sources.iter().take(2).filter_map(fixed).fold(1.0, f64::max);
        let limit = |index| match operation {
            Operation::Convert => (top / ROUNDING.powi(2)).min(most.powi(3)),
            Operation::WarpMatrix if index < 2 => most / 4.0,
            Operation::Multiply(_) | Operation::MultiplyAdd if index < 2 => {
                most.min(top / 4.0 / fixed_factor)
            }
            _ if result.format == Format::F16 => top / 4.0,
            _ => most,
        };
        let each =
            sources.iter().enumerate().map(|(index, source)| self.magnitude(source, limit(index), bounds));
        let most = magnitudes::of_result(*operation, &each.collect::<Option<Vec<f64>>>()?)? * ROUNDING;
        (most < top).then_some(most)
    }
}
