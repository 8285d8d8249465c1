//! Sums a process's launches for each kernel, and for each kernel in each path of NVTX ranges.

use std::cmp::{Ordering, Reverse};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, GapKind};
use super::nests::{Nest, Nests};
use super::ordered::Map;
use super::packed::{Dictionary, Packed};
use super::sums::{Sums, sum};
use crate::{Account, Error, Header, Kernel, Launch, Process, Table};

/// The sums from which a report is written.
#[derive(Default)]
pub struct Totals<'a> {
    pub processes: Vec<ProcessTotals<'a>>,
    /// The names of the processes that are left out because they launched nothing.
    pub idle: Vec<String>,
    pub gaps: Vec<Gap>,
    pub shared: Shared,
}

/// What the processes have in common, stored once.
#[derive(Default)]
pub struct Shared {
    pub dictionary: Dictionary,
    pub nests: Nests,
    names: FxHashSet<Rc<str>>,
}

pub struct ProcessTotals<'a> {
    /// One process, or the ranks of a job that are summed here.
    pub sources: Vec<&'a Process>,
    pub name: String,
    pub header: Header,
    /// The busiest first.
    pub kernels: Vec<KernelTotals>,
    /// By nest and kernel id, for a report by range.
    pub in_ranges: Map<(Nest, u32), Sums>,
    pub summary: Vec<Table>,
    pub account: Option<Account>,
    /// The launches that were not selected.
    pub left_out: u64,
}

pub struct KernelTotals {
    pub id: u32,
    pub name: Rc<str>,
    pub mangled: Rc<str>,
    /// How many of the process's kernels with a lower id have the same mangled name.
    occurrence: usize,
    pub sums: Sums,
}

/// The key that matches a kernel across processes.
pub type Identity = (Rc<str>, usize);

/// How a launch is counted.
pub enum Choice {
    LeftOut,
    Summed,
    /// For its kernel, and for its kernel in this nest too.
    SummedIn(Nest),
}

impl Shared {
    fn kernel(&mut self, kernel: &Kernel) -> KernelTotals {
        let [name, mangled] = [&kernel.name, &kernel.mangled].map(|name| {
            let shared = self.names.get(name.as_str()).cloned().unwrap_or_else(|| name.as_str().into());
            self.names.insert(shared.clone());
            shared
        });
        KernelTotals { id: kernel.id, name, mangled, occurrence: 0, sums: Sums::default() }
    }
}

impl<'a> ProcessTotals<'a> {
    pub fn read(
        source: &'a Process,
        shared: &mut Shared,
        mut choose: impl FnMut(&Launch, &mut Nests) -> Choice,
    ) -> Result<Self, Error> {
        let (mut reader, mut left_out) = (source.read()?, 0);
        // Each with its latest tables, and the line that they came from.
        let mut kernels = FxHashMap::<u32, (KernelTotals, Rc<Packed>, u64)>::default();
        let mut in_ranges = Map::<_, Sums>::default();
        while let Some((launch, tables_line)) = reader.next_with_tables_line()? {
            let choice = choose(&launch, &mut shared.nests);
            if let Choice::LeftOut = choice {
                left_out += 1;
                continue;
            }
            let first = || (shared.kernel(launch.kernel), Rc::default(), 0);
            let (kernel, tables, line) = kernels.entry(launch.kernel.id).or_insert_with(first);
            if *line != tables_line {
                (*tables, *line) = (shared.dictionary.pack(launch.tables)?.into(), tables_line);
            }
            let sums = Sums::of_launch(&launch.record, tables);
            kernel.sums.add(&sums)?;
            if let Choice::SummedIn(nest) = choice {
                in_ranges.entry((nest, kernel.id)).or_default().add(&sums)?;
            }
        }
        let mut kernels = Vec::from_iter(kernels.into_values().map(|(kernel, ..)| kernel));
        kernels.sort_by_key(|kernel| kernel.id);
        let mut seen = FxHashMap::<Rc<str>, usize>::default();
        for kernel in &mut kernels {
            kernel.occurrence = *seen.entry(kernel.mangled.clone()).and_modify(|it| *it += 1).or_default();
        }
        kernels.sort_by_key(|kernel| Reverse(kernel.sums.instructions));
        // A tool may report one table in many pieces.
        let (header, summary, account) =
            (reader.header().clone(), sum(reader.summary())?, reader.account().cloned());
        let (sources, name) = (vec![source], source.name());
        Ok(Self { sources, name, header, kernels, in_ranges, summary, account, left_out })
    }

    /// What its results lack. It must be one process, not a sum of ranks.
    pub fn gap(&self) -> Option<Gap> {
        let kind = match &self.account {
            None => GapKind::Incomplete,
            Some(account) => {
                let lost = account.lost.iter().map(|reason| reason.launches);
                let expected = lost.fold(account.instrumented, u64::saturating_sub);
                let stored = self.stored_launches();
                match stored.cmp(&expected) {
                    Ordering::Less => GapKind::TooFew { stored, expected },
                    Ordering::Equal => return None,
                    Ordering::Greater => GapKind::TooMany { stored, expected },
                }
            }
        };
        Some(Gap { process: self.name.clone(), kind })
    }

    /// The launches in its results, selected or not.
    pub fn stored_launches(&self) -> u64 {
        self.left_out + self.kernels.iter().map(|kernel| kernel.sums.launches).sum::<u64>()
    }
}

impl KernelTotals {
    pub fn identity(&self) -> Identity {
        (self.mangled.clone(), self.occurrence)
    }
}
