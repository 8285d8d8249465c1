//! Sums a process's launches for each kernel, and for each kernel in each path of NVTX ranges.

use std::cmp::{Ordering, Reverse};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::busy::Intervals;
use super::gap::{Gap, GapKind};
use super::measure::Figures;
use super::nests::{Nest, Nests};
use super::ordered::Map;
use super::packed::{Dictionary, Packed};
use super::rating::{Arithmetic, Rater, Rating};
use super::sums::{Sums, sum};
use super::tally::Tally;
use crate::{Account, Activity, Error, Header, Kernel, Process, Table};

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
    /// The launches that are in no selected range.
    pub left_out: u64,
    /// Those that are in one, and whose kernels were not chosen by name.
    pub of_other_kernels: u64,
    pub tally: Tally,
}

pub struct KernelTotals {
    pub id: u32,
    pub name: Rc<str>,
    pub mangled: Rc<str>,
    /// How many of the process's kernels with a lower id have the same mangled name.
    occurrence: usize,
    pub sums: Sums,
    pub figures: Figures,
    pub rating: Rating,
}

/// The key that matches a kernel across processes.
pub type Identity = (Rc<str>, usize);

/// How a launch, a copy or a memset is counted.
#[derive(Clone, Copy)]
pub enum Choice {
    LeftOut,
    /// Only towards the figures of the whole run.
    OtherKernel,
    Summed,
    /// For its kernel, and for its kernel in this nest too.
    SummedIn(Nest),
    /// For its kernel, and for this operator or line too.
    Grouped(Nest),
}

/// A kernel's latest tables, as far as they are needed, and the line that they came from.
#[derive(Default)]
struct Latest {
    line: u64,
    figures: Figures,
    arithmetic: Arithmetic,
    packed: Rc<Packed>,
}

impl Shared {
    fn kernel(&mut self, kernel: &Kernel) -> KernelTotals {
        let [name, mangled] = [&kernel.name, &kernel.mangled].map(|name| {
            let shared = self.names.get(name.as_str()).cloned().unwrap_or_else(|| name.as_str().into());
            self.names.insert(shared.clone());
            shared
        });
        let (sums, figures, rating) = Default::default();
        KernelTotals { id: kernel.id, name, mangled, occurrence: 0, sums, figures, rating }
    }
}

impl<'a> ProcessTotals<'a> {
    pub fn read(
        source: &'a Process,
        shared: &mut Shared,
        mut choose: impl FnMut(&Activity, &mut Nests) -> Choice,
        mut visit: impl FnMut(Activity, &Sums, &mut Nests),
    ) -> Result<Self, Error> {
        let (mut reader, mut left_out, mut of_other_kernels) = (source.read()?, 0, 0);
        let mut kernels = FxHashMap::<u32, (KernelTotals, Latest)>::default();
        let (mut in_ranges, mut tally) = (Map::<_, Sums>::default(), Tally::default());
        let (mut intervals, mut rater) = (Intervals::default(), Rater::default());
        while let Some((activity, line, gpu)) = reader.next_with_tables_line()? {
            let choice = choose(&activity, &mut shared.nests);
            let is_chosen = !matches!(choice, Choice::OtherKernel);
            let (figures, rating) = match activity {
                _ if matches!(choice, Choice::LeftOut) => {
                    left_out += u64::from(matches!(activity, Activity::Launch(_)));
                    continue;
                }
                Activity::Launch(launch) => {
                    let first = || (shared.kernel(launch.kernel), Latest::default());
                    let (kernel, latest) = kernels.entry(launch.kernel.id).or_insert_with(first);
                    if latest.line != line {
                        let packed =
                            shared.dictionary.pack(if is_chosen { launch.tables } else { &[] })?.into();
                        let arithmetic =
                            gpu.map(|gpu| Arithmetic::of(launch.tables, gpu)).unwrap_or_default();
                        *latest =
                            Latest { line, figures: Figures::of_tables(launch.tables)?, arithmetic, packed };
                    }
                    let rating = rater.launch(&launch, &latest.figures, latest.arithmetic);
                    let sums = Sums::of_launch(&launch.record, &latest.packed);
                    let figures = latest.figures.with_launch(&launch.record);
                    if is_chosen {
                        kernel.sums.add(&sums)?;
                        kernel.figures.add(&figures)?;
                        kernel.rating.add(&rating);
                        visit(activity, &sums, &mut shared.nests);
                    } else {
                        of_other_kernels += 1;
                    }
                    if let Choice::SummedIn(nest) = choice {
                        in_ranges.entry((nest, kernel.id)).or_default().add(&sums)?;
                    }
                    let record = &launch.record;
                    record.time.into_iter().for_each(|time| intervals.add(record.device, time, record.pause));
                    (figures, rating)
                }
                Activity::Transfer(transfer, _) => {
                    let (figures, rating) = (Figures::of_transfer(transfer), rater.transfer(transfer, gpu));
                    if is_chosen {
                        tally.transfers.entry(transfer.kind.clone()).or_default().add(&figures, &rating)?;
                        visit(activity, &Sums::default(), &mut shared.nests);
                    }
                    intervals.add(transfer.device, transfer.time, None);
                    (figures, rating)
                }
            };
            tally.whole.add(&figures)?;
            tally.rating.add(&rating);
            if let Choice::Grouped(nest) = choice {
                tally.groups.entry(nest).or_default().add(&figures, &rating)?;
            }
        }
        let mut kernels =
            Vec::from_iter(kernels.into_values().map(|it| it.0).filter(|it| it.sums.launches > 0));
        kernels.sort_by_key(|kernel| kernel.id);
        let mut seen = FxHashMap::<Rc<str>, usize>::default();
        for kernel in &mut kernels {
            kernel.occurrence = *seen.entry(kernel.mangled.clone()).and_modify(|it| *it += 1).or_default();
        }
        kernels.sort_by_key(|kernel| Reverse(kernel.sums.work()));
        // A tool may report one table in many pieces.
        let (header, summary, account) =
            (reader.header().clone(), sum(reader.summary())?, reader.account().cloned());
        let (sources, name) = (vec![source], source.name());
        tally.set_times(&name, &intervals, reader.devices());
        Ok(Self {
            sources,
            name,
            header,
            kernels,
            in_ranges,
            summary,
            account,
            left_out,
            of_other_kernels,
            tally,
        })
    }

    /// As in `profile in process node-41`.
    pub fn title(&self) -> String {
        let what = if self.sources.len() == 1 { "process " } else { "" };
        format!("{} in {what}{}", self.header.tool, self.name)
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
        self.left_out + self.launches_in_ranges()
    }

    /// The launches in the selected ranges, of any kernel.
    pub fn launches_in_ranges(&self) -> u64 {
        self.of_other_kernels + self.kernels.iter().map(|kernel| kernel.sums.launches).sum::<u64>()
    }
}

impl KernelTotals {
    pub fn identity(&self) -> Identity {
        (self.mangled.clone(), self.occurrence)
    }
}
