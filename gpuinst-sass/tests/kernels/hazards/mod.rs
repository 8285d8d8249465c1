//! The hazard checker: whether stalls and scoreboards let every instruction see its registers in program order.
//!
//! It shares only the decoder with the rewriter. To be trusted it must accept all that ptxas writes, and reject that
//! code with one stall shortened or one wait removed. Then it judges rewritten kernels.

mod program;
mod rules;
mod search;

use std::collections::BTreeMap;

use gpuinst_sass::Control;

use self::program::{Program, Step};
use self::rules::Pipe;
use self::search::Hazard;
use crate::judge::corpus;
use crate::plans::PROBES;
use crate::varied;

/// One example of each kind of hazard, so that a failure shows all kinds at once.
#[derive(Default)]
struct Examples(BTreeMap<String, (usize, String)>);

impl Examples {
    fn add(&mut self, label: &str, program: &Program) {
        for hazard in (0..program.steps.len()).flat_map(|first| program.hazards_of(first)) {
            let Hazard { first, second, problem } = &hazard;
            let [first, second] = [first, second].map(|&at| &program.steps[at]);
            let kind = format!("{} {} {problem}", first.family, second.family);
            self.0
                .entry(kind)
                .or_insert_with(|| (0, format!("{label}: {problem}\n  {first}\n  {second}")))
                .0 += 1;
        }
    }

    fn assert_none(self) {
        let examples =
            Vec::from_iter(self.0.into_values().map(|(count, text)| format!("{count} like {text}")));
        assert!(examples.is_empty(), "{} kinds of hazard:\n{}", examples.len(), examples.join("\n"));
    }
}

fn originals() -> impl Iterator<Item = (String, Program)> {
    corpus().map(|(module, kernel)| (module.label(kernel), Program::new(kernel, &module.bytes, None)))
}

#[test]
fn all_that_ptxas_writes_is_accepted() {
    let mut examples = Examples::default();
    originals().for_each(|(label, program)| examples.add(&label, &program));
    examples.assert_none();
}

#[test]
fn no_rewritten_kernel_has_a_hazard() {
    let (mut examples, mut kernels, mut instructions) = (Examples::default(), 0, 0);
    for (module, kernel) in corpus() {
        for (name, plan) in varied::every_kind(kernel) {
            let label = format!("{} with {name}", module.label(kernel));
            let new = plan.apply(&module.bytes, kernel, &PROBES).expect(&label);
            let program = Program::new(kernel, &new.cubin, Some(&new.offsets));
            examples.add(&label, &program);
            (kernels, instructions) = (kernels + 1, instructions + program.steps.len());
        }
    }
    println!("{kernels} rewritten kernels of {instructions} instructions");
    examples.assert_none();
}

/// `mutate` gets the instructions of a block up to some place. It may change one of the last two, and then says so.
fn assert_mutants_are_rejected(least: usize, mutate: impl Fn(&mut [Step]) -> bool) {
    let (mut count, mut accepted) = (0, Vec::new());
    for (label, mut program) in originals() {
        let mut start = 0;
        for last in 1..program.steps.len() {
            if program.steps[last].is_target || program.steps[last - 1].control != Control::Next {
                start = last;
                continue;
            }
            let before = program.steps[last - 1..=last].to_vec();
            if mutate(&mut program.steps[start..=last]) {
                count += 1;
                if (0..last).rev().all(|first| program.hazards_of(first).is_empty()) {
                    accepted.push(format!("{label}:\n  {}\n  {}", before[0], before[1]));
                }
                program.steps[last - 1..=last].clone_from_slice(&before);
            }
        }
    }
    println!("{} of {count} mutants are rejected", count - accepted.len());
    // The rules for the other architectures do not tell apart all the forms of an opcode that ptxas does.
    let allowed = if *rules::ARCHITECTURE == 90 { 0 } else { count / 200 };
    assert!(
        accepted.len() <= allowed,
        "{} of {count} mutants pass:\n{}",
        accepted.len(),
        accepted.join("\n")
    );
    assert!(count >= least, "there are only {count} mutants");
}

/// The two opcodes, if `reader` takes the result of `writer`, and whether that is through a predicate.
fn dependence(writer: &Step, reader: &Step) -> Option<(&'static str, &'static str, bool)> {
    let register = (writer.writes & reader.reads).iter().last()?;
    let is_counted = writer.pipe != Pipe::Queued && !writer.is_blocking && writer.guard.is_none();
    // ptxas ends a block with whatever stall the next ones may need.
    let has_slack = reader.pipe == Pipe::Flow && !register.is_predicate();
    (is_counted && !has_slack).then_some((writer.family, reader.family, register.is_predicate()))
}

/// A stall is tight if the next instruction takes the result, and ptxas often gives this stall between these two
/// opcodes but never a shorter one.
#[test]
fn a_tight_stall_that_is_shortened_is_rejected() {
    let mut stalls = BTreeMap::<_, BTreeMap<u32, usize>>::new();
    for (_, program) in originals().filter(|(label, _)| !label.ends_with("debug.cubin")) {
        for pair in program.steps.windows(2) {
            if let Some(kind) = dependence(&pair[0], &pair[1]) {
                *stalls.entry(kind).or_default().entry(pair[0].stall).or_default() += 1;
            }
        }
    }
    assert_mutants_are_rejected(1000, |block| {
        let [.., writer, reader] = block else { return false };
        let least = dependence(writer, reader).and_then(|kind| stalls.get(&kind)?.first_key_value());
        let is_tight = least.is_some_and(|(&stall, &times)| stall == writer.stall && times >= 5);
        writer.stall -= u32::from(is_tight);
        is_tight
    });
}

/// A wait is surely needed if it is the first since a load whose result the instruction reads, or since a store
/// whose source it overwrites.
#[test]
fn a_needed_wait_that_is_removed_is_rejected() {
    assert_mutants_are_rejected(1000, |block| {
        let [earlier @ .., last] = block else { return false };
        let since = earlier.iter().rposition(|step| step.waits != 0).unwrap_or(0);
        let is_needed = earlier[since..].iter().any(|step| {
            let is_read = step.write_scoreboard & last.waits != 0 && !(step.writes & last.reads).is_empty();
            let is_overwritten = step.read_scoreboard & last.waits != 0
                && last.pipe != Pipe::Queued
                && !earlier.iter().any(|it| it.drains_queue_of(step))
                && !(step.late_reads() & last.writes).is_empty();
            step.guard.is_none() && (is_read || is_overwritten)
        });
        last.waits = if is_needed { 0 } else { last.waits };
        is_needed
    });
}
