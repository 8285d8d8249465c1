//! Finds the stretches of a block in which no probe has anything to mark, as long as a few numbers are moderate.
//!
//! A product of numbers below 2^31 is far from overflow, and so are many steps after it. So a warp tests what
//! enters a run, and only if that fails does it make the calls around each instruction.

mod knowledge;

use gpuinst_core::{Arithmetic, Bound, Format, Operation, Real};

use self::knowledge::{Demands, Knowledge, Step, cells, cells_in};
use crate::checks::{Check, Kind};
use crate::classes::{Classes, Encoding};
use crate::code::Code;
use crate::ranges::{self, LEAST, Range, largest};
use crate::values::{Values, registers_of};
use crate::watches::Checks;

pub struct Run {
    /// Up to the last instruction with a check.
    pub ids: std::ops::Range<usize>,
    knowledge: Knowledge,
}

/// The runs of the block with these `ids`. An instruction that is in none always has its calls.
pub fn of(code: &Code, values: &Values, ids: std::ops::Range<usize>, checks: &Checks) -> Vec<Run> {
    let (mut runs, mut open) = (Vec::new(), None::<Run>);
    for id in ids {
        let step = Step { at: code.instructions[id], arithmetic: &code.arithmetic[id], values };
        match checks.get(&id) {
            None => open.iter_mut().for_each(|run| run.knowledge.pass(&step, &[])),
            Some(checks) if open.as_mut().is_some_and(|run| run.take(&step, checks)) => {}
            Some(checks) => {
                runs.extend(open.take());
                let mut run = Run { ids: id..id, knowledge: Knowledge::default() };
                open = (run.take(&step, checks) || run.take_if_skipped(&step, checks)).then_some(run);
            }
        }
        if !step.at.can_be_doubled() {
            runs.extend(open.take());
        }
    }
    runs.into_iter().chain(open).collect()
}

/// The magnitude that an unknown factor is required to stay below, for a result in this format.
fn moderate(format: Format) -> f64 {
    2_f64.powi(match format {
        Format::F16 => 7,
        Format::F64 => 200,
        _ => 31,
    })
}

/// No addend below this can make a finite sum overflow: it is half of the last place of the largest number.
fn harmless_addend(encoding: Encoding) -> f64 {
    2_f64.powi(match encoding {
        Encoding::F16 => 4,
        Encoding::F64 => 970,
        _ => 103,
    })
}

/// Whether it changes its first source.
fn is_in_place(arithmetic: &Arithmetic) -> bool {
    arithmetic.sources.first().is_some_and(|source| registers_of(source) == registers_of(&arithmetic.result))
}

impl Run {
    pub fn bounds(&self) -> Vec<Bound> {
        self.knowledge.bounds()
    }

    /// Makes `step` its last instruction, if bounds at its start can rule out all of `checks`.
    fn take(&mut self, step: &Step, checks: &[Check]) -> bool {
        let (mut demands, mut results) = (Demands::default(), Vec::new());
        let is_ruled_out =
            checks.iter().all(|check| self.rule_out(step, &check.kind, &mut demands, &mut results).is_some());
        if is_ruled_out {
            self.accept(step, demands, &results);
        }
        is_ruled_out
    }

    /// The same, by requiring that no thread executes it.
    fn take_if_skipped(&mut self, step: &Step, checks: &[Check]) -> bool {
        let mut demands = Demands::default();
        let is_ruled_out = checks.iter().all(|check| match check.kind {
            Kind::Receives(..) | Kind::Passes(..) => {
                self.rule_out(step, &check.kind, &mut demands, &mut Vec::new()).is_some()
            }
            Kind::Copies | Kind::AddsTile { .. } => false,
            Kind::Stores { encoding, .. } if encoding.format().is_none() => false,
            _ => step.at.guard().and_then(|guard| self.knowledge.never(guard, &mut demands)).is_some(),
        });
        if is_ruled_out {
            self.accept(step, demands, &[]);
        }
        is_ruled_out
    }

    fn accept(&mut self, step: &Step, demands: Demands, results: &[(Real, Range)]) {
        self.knowledge.accept(demands);
        self.knowledge.pass(step, results);
        self.ids.end = step.at.id() + 1;
    }

    fn rule_out(
        &self,
        step: &Step,
        kind: &Kind,
        demands: &mut Demands,
        results: &mut Vec<(Real, Range)>,
    ) -> Option<()> {
        demands.guard = match *kind {
            Kind::Receives(..) => None,
            Kind::Passes(_, _, guard) => Some(guard),
            // What follows takes the number from all threads, whether or not they have changed it.
            Kind::Computes { ref arithmetic, .. } if is_in_place(arithmetic) => None,
            _ => step.at.guard(),
        };
        let knowledge = &self.knowledge;
        match *kind {
            Kind::Computes { ref arithmetic, ref fixed, may_sink, limit } => {
                let range = match limit {
                    Some(limit) => self.clamped(arithmetic, fixed, limit, demands)?,
                    None => self.result(arithmetic, fixed, may_sink, demands)?,
                };
                results.push((arithmetic.result.clone(), range));
                Some(())
            }
            Kind::Receives(register, encoding, classes) => {
                let may_sink = !classes.meets(Classes::MINUS) && encoding.bytes() >= 4;
                let low = if may_sink { f64::NEG_INFINITY } else { f64::MIN };
                knowledge.keep(cells_in(register, encoding, 4)?, Range { low, ..Range::FINITE }, demands)
            }
            Kind::Passes(register, encoding, _) => {
                knowledge.keep(cells_in(register, encoding, 4)?, Range::FINITE, demands)
            }
            Kind::Masks(ref real) if step.values.fixed(step.at.id(), real).is_none() => {
                knowledge.keep(cells(real), Range::within(largest(Format::F16) - 1.0), demands)
            }
            Kind::Stores { ref words, encoding, bytes, is_summed, .. } => {
                let range = if is_summed { Range::within(harmless_addend(encoding)) } else { Range::FINITE };
                words
                    .iter()
                    .flatten()
                    .try_for_each(|&word| knowledge.keep(cells_in(word, encoding, bytes)?, range, demands))
            }
            Kind::Adds { ref words, encoding } => {
                let range = Range::within(harmless_addend(encoding));
                let mut words = words.iter().skip((encoding == Encoding::F64).into());
                words.try_for_each(|&word| knowledge.keep(cells_in(word, encoding, 4)?, range, demands))
            }
            Kind::Answers(ref answer) => match (&answer.argument, step.at.guard().or(answer.only_if)) {
                (Some(argument), _) if answer.least > 0.0 => {
                    knowledge.keep(cells(argument), Range::within(answer.least.into()), demands)
                }
                (_, guard) => knowledge.never(guard?, demands),
            },
            Kind::Applies { .. }
            | Kind::Calls { .. }
            | Kind::Returns(_)
            | Kind::Masks(_)
            | Kind::Copies
            | Kind::AddsTile { .. }
            | Kind::Misses(_) => None,
        }
    }

    /// The range of a result, if bounds can guarantee that it sets no relevant mark.
    fn result(
        &self,
        arithmetic: &Arithmetic,
        fixed: &[Option<f64>],
        may_sink: bool,
        demands: &mut Demands,
    ) -> Option<Range> {
        let Arithmetic { operation, result, sources, .. } = arithmetic;
        let (most, top) = (moderate(result.format), largest(result.format));
        if *operation == Operation::Reciprocal {
            let away = Range { low: 1.0 / most, high: f64::INFINITY };
            if fixed[0].is_none() && self.knowledge.ask_magnitude(&sources[0], away, demands).is_some() {
                return Some(Range::within(most).rounded(result.format));
            }
        }
        let fixed_factor =
            fixed.iter().take(2).flatten().fold(1.0, |most: f64, factor| most.max(factor.abs()));
        let wanted = |index: usize| {
            let is_factor = matches!(operation, Operation::Multiply(_) | Operation::MultiplyAdd) && index < 2;
            let range = match operation {
                Operation::ReciprocalRoot => {
                    return Range { low: most.powi(-2).max(2.0 * LEAST), high: f64::INFINITY };
                }
                Operation::Root => {
                    return Range { low: if arithmetic.flushes { -LEAST } else { 0.0 }, high: f64::MAX };
                }
                Operation::Log2 => return Range { low: LEAST, high: f64::MAX },
                Operation::Exp2 => return Range { low: f64::NEG_INFINITY, high: most.log2() },
                Operation::Convert => Range::within((top / 1.03).min(most.powi(3))),
                Operation::WarpMatrix if index < 2 => return Range::within(most / 4.0),
                _ if is_factor => Range::within(most.min(top / 4.0 / fixed_factor)),
                _ if result.format == Format::F16 => Range::within(top / 4.0),
                _ => Range::within(most),
            };
            // The scores of a softmax may be as low as its mask makes them.
            let sinking = Range { low: f64::NEG_INFINITY, ..range };
            match if is_factor { fixed[1 - index] } else { Some(1.0) } {
                Some(factor) if may_sink && factor > 0.0 && *operation != Operation::Circular => sinking,
                Some(factor) if may_sink && factor < 0.0 => sinking.negated(),
                _ => range,
            }
        };
        let range_of = |(index, source)| match fixed[index] {
            Some(number) => Range::exactly(number),
            None => self.knowledge.ask_operand(source, wanted(index), demands),
        };
        let sources = sources.iter().enumerate().map(range_of).collect::<Option<Vec<Range>>>()?;
        let range = ranges::of_result(*operation, &sources)?.rounded(result.format);
        (range.infinities(result.format) - Classes::MINUS.only_if(may_sink)).is_empty().then_some(range)
    }

    /// The same for a minimum or maximum, of which one source may be the infinity that does nothing.
    fn clamped(
        &self,
        extreme: &Arithmetic,
        fixed: &[Option<f64>],
        (limit, idle): (usize, Classes),
        demands: &mut Demands,
    ) -> Option<Range> {
        let moderate = Range::within((largest(extreme.result.format) / 4.0).min(moderate(Format::F32)));
        // A minimum is the maximum of the negated sources, negated.
        let upright = |range: Range| if idle == Classes::MINUS { range } else { range.negated() };
        let range_of = |(index, source)| match fixed[index] {
            Some(number) => Range::exactly(number),
            None if index == limit => self.knowledge.ask_operand(
                source,
                upright(Range { low: f64::NEG_INFINITY, ..moderate }),
                demands,
            ),
            None => self.knowledge.ask_operand(source, moderate, demands),
        };
        let sources = extreme.sources.iter().enumerate().map(range_of).collect::<Option<Vec<Range>>>()?;
        let greatest = sources
            .into_iter()
            .map(upright)
            .reduce(|a, b| Range { low: a.low.max(b.low), high: a.high.max(b.high) })?;
        greatest.infinities(extreme.result.format).is_empty().then(|| upright(greatest))
    }
}
