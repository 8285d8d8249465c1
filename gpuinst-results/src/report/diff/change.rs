//! What changed in one kernel.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::run::{Counted, Key, Pair};
use crate::print::Grouped;
use crate::report::Measure;
use crate::report::opcodes::family;

/// A kernel with one of these waits in loops, for an mbarrier, for a time, or for registers.
const WAITS: [&str; 3] = ["SYNCS", "NANOSLEEP", "USETMAXREG"];
/// The other opcodes of those loops and their exits. How often they run depends on timing.
const WHILE_WAITING: [&str; 8] = ["BRA", "BSSY", "BSYNC", "EXIT", "NOP", "PLOP3", "WARPSYNC", "YIELD"];

/// A change of time counts only if it is larger than this, unless the user sets a limit on time.
pub const TIME_NOISE_PERCENT: f64 = 5.0;
/// It must also exceed these nanoseconds, once and for each launch, which matters for kernels of a few microseconds.
const TIME_NOISE_NS: [u64; 2] = [2000, 250];

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

impl Change {
    /// This cannot overflow: `Run::of` has checked each run's total.
    fn plus(self, other: Self) -> Self {
        Self { before: self.before + other.before, after: self.after + other.after }
    }

    fn only_in(self) -> Option<&'static str> {
        match self {
            Self { before: 0, after: 1.. } => Some("B"),
            Self { before: 1.., after: 0 } => Some("A"),
            _ => None,
        }
    }

    pub fn size(self) -> u64 {
        self.before.abs_diff(self.after)
    }

    pub fn has_changed(self) -> bool {
        self.size() > 0
    }

    /// As in `+5.00%`. A change is never rounded to nothing.
    pub fn percent(self) -> String {
        let sign = if self.after < self.before { '-' } else { '+' };
        match 100.0 * self.size() as f64 / self.before as f64 {
            _ if !self.has_changed() => "same".into(),
            _ if self.before == 0 => "new".into(),
            ..0.01 => format!("{sign}<0.01%"),
            percent => format!("{sign}{percent:.2}%"),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.has_changed().then(|| write!(f, "{} -> ", Grouped(self.before))).transpose()?;
        Grouped(self.after).fmt(f)
    }
}

#[derive(Debug, Serialize)]
pub struct OpcodeChange {
    pub opcode: String,
    #[serde(flatten)]
    pub count: Change,
}

/// A measure in both runs.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Compared {
    pub change: Change,
    /// Those that the tool which stored the measure has.
    #[serde(skip)]
    pub launches: Change,
}

impl Compared {
    pub fn plus(self, other: Self) -> Self {
        Self { change: self.change.plus(other.change), launches: self.launches.plus(other.launches) }
    }

    /// The name of the run that has it, if only one does.
    pub fn only_in(self) -> Option<&'static str> {
        self.launches.only_in()
    }

    /// Whether it moved either way by more than `percent`, and for time by more than that of tiny kernels does anyway.
    fn moved(self, measure: Measure, percent: f64) -> bool {
        let [once, each] = if measure == Measure::Time { TIME_NOISE_NS } else { [0; 2] };
        let noise = self.launches.before.max(self.launches.after).saturating_mul(each).saturating_add(once);
        self.change.size() > noise && 100.0 * self.change.size() as f64 > percent * self.change.before as f64
    }

    pub fn has_changed(self, measure: Measure) -> bool {
        self.moved(measure, if measure == Measure::Time { TIME_NOISE_PERCENT } else { 0.0 })
    }

    pub fn rose(self, measure: Measure, percent: f64) -> bool {
        self.change.after > self.change.before && self.moved(measure, percent)
    }

    /// It must be a time.
    pub fn is_faster(self) -> bool {
        self.change.after < self.change.before && self.has_changed(Measure::Time)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub launches: Change,
    /// Its instructions are those that are not counted in `waiting`.
    #[serde(flatten)]
    pub measures: BTreeMap<Measure, Compared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Change>,
}

impl Totals {
    pub fn get(&self, measure: Measure) -> Option<Compared> {
        self.measures.get(&measure).copied()
    }

    pub fn add(&mut self, kernel: &KernelChange) {
        if !kernel.is_transfer {
            self.launches = self.launches.plus(kernel.totals.launches);
        }
        if let Some(more) = kernel.totals.waiting {
            self.waiting = Some(self.waiting.unwrap_or_default().plus(more));
        }
        for (&measure, &more) in &kernel.totals.measures {
            self.measures.insert(measure, self.get(measure).unwrap_or_default().plus(more));
        }
    }
}

/// What changed in a kernel, or in one kind of copy or memset.
#[derive(Debug, Default, Serialize)]
pub struct KernelChange {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mangled: Option<String>,
    #[serde(skip)]
    pub is_transfer: bool,
    #[serde(flatten)]
    pub totals: Totals,
    /// The opcodes whose count changed, the largest change first.
    pub opcodes: Vec<OpcodeChange>,
}

fn change(runs: [Option<&Counted>; 2], of: impl Fn(&Counted) -> u64) -> Change {
    let [before, after] = runs.map(|run| run.map_or(0, &of));
    Change { before, after }
}

impl KernelChange {
    /// Its name and its launches are from the first of `pairs` that has it.
    pub fn between(key: &Key, pairs: &[Pair]) -> Self {
        let mangled = if let Key::Kernel(mangled) = key { Some(mangled.clone()) } else { None };
        let mut kernel = Self { is_transfer: mangled.is_none(), mangled, ..Self::default() };
        for pair in pairs.iter().rev() {
            let runs = pair.runs.each_ref().map(|run| run.kernels.get(key));
            let Some(latest) = runs[1].or(runs[0]) else { continue };
            let launches = change(runs, |run| run.get(Measure::Launches));
            (kernel.name, kernel.totals.launches) = (latest.name.clone(), launches);
            for &measure in pair.measures.iter().filter(|&&it| it != Measure::Copied || kernel.is_transfer) {
                let change = change(runs, |run| run.get(measure));
                kernel.totals.measures.insert(measure, Compared { change, launches });
            }
            if pair.measures.contains(&Measure::Instructions) {
                kernel.compare_opcodes(runs, launches);
            }
        }
        kernel
    }

    /// Also takes what depends on timing out of the instructions.
    fn compare_opcodes(&mut self, runs: [Option<&Counted>; 2], launches: Change) {
        let names = BTreeSet::from_iter(runs.iter().flatten().flat_map(|run| run.opcodes.keys()));
        let waits = names.iter().any(|opcode| WAITS.contains(&family(opcode)));
        let is_waiting =
            |opcode: &str| waits && WAITS.iter().chain(&WHILE_WAITING).any(|it| *it == family(opcode));
        let waiting = |run: &Counted| {
            let counts = run.opcodes.iter().filter(|it| is_waiting(it.0)).map(|it| *it.1);
            counts.fold(0, u64::saturating_add).min(run.get(Measure::Instructions))
        };
        let opcodes = names.into_iter().filter(|opcode| !is_waiting(opcode)).map(|opcode| OpcodeChange {
            opcode: opcode.clone(),
            count: change(runs, |run| run.opcodes.get(opcode).copied().unwrap_or(0)),
        });
        self.opcodes = Vec::from_iter(opcodes.filter(|it| it.count.has_changed()));
        self.opcodes.sort_by_key(|it| Reverse(it.count.size()));
        self.totals.waiting = Some(change(runs, waiting));
        let change = change(runs, |run| run.get(Measure::Instructions) - waiting(run));
        self.totals.measures.insert(Measure::Instructions, Compared { change, launches });
    }

    pub fn has_changed(&self) -> bool {
        self.totals.launches.has_changed()
            || self.totals.measures.iter().any(|(&measure, it)| it.has_changed(measure))
            || !self.opcodes.is_empty()
    }

    /// The name of the run that launched the kernel, if only one did.
    pub fn only_in(&self) -> Option<&'static str> {
        self.totals.launches.only_in()
    }
}
