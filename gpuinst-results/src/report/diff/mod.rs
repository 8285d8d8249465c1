//! What changed between two runs.

mod change;
mod gate;
mod run;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;

use self::change::{KernelChange, Totals};
pub use self::gate::Limit;
use self::gate::{Gate, Verdict};
use self::run::{COMPARED, Pair, Side};
use super::ordered::Set;
use super::{Measure, Selection, json};
use crate::{Error, Header};

/// What changed for each kernel and opcode between two runs. Kernels are paired by their mangled names.
///
/// ```no_run
/// use gpuinst_results::report::{Diff, Selection};
///
/// let (old, new) = (gpuinst_results::open("old".as_ref())?, gpuinst_results::open("new".as_ref())?);
/// let limit = "time=5".parse().expect("it is a limit");
/// let diff = Diff::between(&Selection::new(&old), &Selection::new(&new), &[limit])?;
/// assert!(diff.doubts().is_empty() && diff.failures().is_empty());
/// # Ok::<(), gpuinst_results::Error>(())
/// ```
#[derive(Debug, Serialize)]
pub struct Diff {
    /// The second run's header.
    header: Header,
    #[serde(flatten)]
    totals: Totals,
    /// The kernels that changed, the largest change first.
    kernels: Vec<KernelChange>,
    /// The number of other kernels.
    unchanged: u64,
    /// The kinds of copies and memsets that changed.
    transfers: Vec<KernelChange>,
    doubts: Vec<String>,
    notes: Vec<String>,
    failures: Vec<String>,
    warnings: Vec<String>,
}

impl Diff {
    /// Compares what both runs stored, and judges it by `limits`. It is an error if they have nothing in common, lack
    /// what a limit is about, or counted in different ways.
    pub fn between(before: &Selection, after: &Selection, limits: &[Limit]) -> Result<Self, Error> {
        let (gate, sides) = (Gate::new(limits)?, [Side::read("A", before)?, Side::read("B", after)?]);
        let pairs = run::pairs(&sides)?;
        let compared = Vec::from_iter(pairs.iter().flat_map(|pair| pair.measures.iter().copied()));
        let (lacks, is_timed) = (lacks(&sides, &compared, &gate)?, compared.contains(&Measure::Time));

        let keys =
            BTreeSet::from_iter(pairs.iter().flat_map(|pair| &pair.runs).flat_map(|run| run.kernels.keys()));
        let mut all = Vec::from_iter(keys.into_iter().map(|key| KernelChange::between(key, &pairs)));
        let first = if is_timed { Measure::Time } else { compared[0] };
        all.sort_by_key(|kernel| Reverse(kernel.totals.get(first).map(|it| it.change.size())));
        let mut totals = Totals::default();
        all.iter().for_each(|kernel| totals.add(kernel));

        let Verdict { failures, warnings, notes } = gate.judge(&all, &compared);
        let (doubts, caveats) = caveats(&pairs, |measure| limits.is_empty() || gate.limit(measure).is_some());
        let notes = [caveats, lacks, notes].concat();
        let unchanged = all.iter().filter(|it| !it.is_transfer && !it.has_changed()).count() as u64;
        let (transfers, kernels) =
            all.into_iter().filter(KernelChange::has_changed).partition(|it| it.is_transfer);
        let header = pairs[0].runs[1].header.clone();
        Ok(Self { header, totals, kernels, unchanged, transfers, doubts, notes, failures, warnings })
    }

    /// The reasons why the two runs' counts may not cover the same work, such as incomplete results. A regression check
    /// should not pass if there is one.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    /// A line for each time that a kernel breaks a limit.
    pub fn failures(&self) -> &[String] {
        &self.failures
    }

    /// Lines about what rose by more than a limit that does not apply to it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes it as one JSON document.
    pub fn write_json(&self, out: &mut impl Write) -> Result<(), Error> {
        json::value(out, "", self)?;
        Ok(writeln!(out)?)
    }
}

/// Notes on what a run stored and cannot be compared. It is an error if that leaves nothing, or if `gate` needs it.
fn lacks(sides: &[Side; 2], compared: &[Measure], gate: &Gate) -> Result<Vec<String>, Error> {
    let mut notes = Vec::new();
    for measure in COMPARED.into_iter().filter(|measure| !compared.contains(measure)) {
        let is_held = sides.iter().any(|side| !side.tools(measure).is_empty());
        if compared.is_empty() || gate.needs(measure, is_held, compared.contains(&Measure::Time)) {
            return Err(Error::Report(run::lack(sides, measure)));
        }
        // The others come with one of these.
        if is_held && matches!(measure, Measure::Instructions | Measure::Time | Measure::Sectors) {
            notes.push(format!("not compared: {}", run::lack(sides, measure)));
        }
    }
    Ok(notes)
}

/// The doubts and the notes. The doubts about a tool with no measure that `matters` are only notes.
fn caveats(pairs: &[Pair], matters: impl Fn(Measure) -> bool) -> (Vec<String>, Vec<String>) {
    let (mut doubts, mut notes) = (Set::default(), Set::default());
    for Pair { runs: [before, after], measures } in pairs {
        let (problems, remarks) = before.caveats(after);
        if measures.iter().copied().any(&matters) { &mut doubts } else { &mut notes }.extend(problems);
        notes.extend(remarks);
        let lacks = [before, after].into_iter().filter_map(|run| run.lack_of_counts());
        let mut counts = measures.iter().copied().filter(|it| !matches!(it, Measure::Time | Measure::Copied));
        if counts.any(&matters) { &mut doubts } else { &mut notes }.extend(lacks);
    }
    notes.retain(|note| !doubts.contains(note));
    (doubts.into_iter().collect(), notes.into_iter().collect())
}
