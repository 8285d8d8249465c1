//! One side of a comparison, and whether it covers the same work as the other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::print::{counted, plural};
use crate::report::checked::add;
use crate::report::measure::{Figures, Measure};
use crate::report::totals::{ProcessTotals, Totals};
use crate::report::{By, Gap, Selection, opcodes, ranks};
use crate::{Account, Error, Header, Reason};

/// Launches that were skipped for these reasons were filtered out by the user, so their number may differ between the
/// runs.
const FILTERED_OUT: [&str; 2] = [Reason::BY_NAME, Reason::BY_RANGE];

/// What a comparison covers. Launches are shown as the tool of the first of these has them.
pub const COMPARED: [Measure; 8] = {
    use Measure::*;
    [Instructions, Spills, Time, Copied, Flops, Bytes, Sectors, Conflicts]
};

/// The stored results of run A or run B, from all its tools.
pub struct Side<'a> {
    name: &'static str,
    totals: Totals<'a>,
}

/// What one tool counted, summed over the processes.
pub struct Run {
    name: &'static str,
    /// The header of the first rank. If that has several processes, of the one with the most launches.
    pub header: Header,
    pub kernels: BTreeMap<Key, Counted>,
    /// The rank of each process, sorted.
    ranks: Vec<Option<u32>>,
    /// The processes that are left out because they launched nothing.
    idle: u64,
    gaps: Vec<Gap>,
    account: Account,
    /// The timed launches that have no counts.
    uncounted: u64,
}

/// Runs A and B of one tool, and the measures that are taken from it.
pub struct Pair {
    pub runs: [Run; 2],
    pub measures: Vec<Measure>,
}

/// A kernel's mangled name, or the kind of a copy or a memset.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Kernel(String),
    Transfer(String),
}

#[derive(Default)]
pub struct Counted {
    pub name: String,
    figures: Figures,
    pub opcodes: BTreeMap<String, u64>,
}

impl Counted {
    pub fn get(&self, measure: Measure) -> u64 {
        self.figures.get(measure).unwrap_or(0)
    }
}

impl<'a> Side<'a> {
    pub fn read(name: &'static str, selection: &Selection<'a>) -> Result<Self, Error> {
        match selection.totals(By::Rank, |_, _, _, _| ()) {
            Ok(totals) => Ok(Self { name, totals }),
            Err(Error::Report(problem)) => Err(Error::Report(format!("in {name}, {problem}"))),
            Err(error) => Err(error),
        }
    }

    /// The tools that stored `measure`.
    pub fn tools(&self, measure: Measure) -> BTreeSet<&str> {
        let needed = match measure {
            // Timed results with no copy say that none was made.
            Measure::Copied => Measure::Time,
            _ => measure,
        };
        let has = |it: &ProcessTotals, measure| it.tally.whole.get(measure).is_some();
        // A table of opcodes gives spills only if it counts executions.
        let is_count =
            |it| measure != Measure::Spills || has(it, Measure::Instructions) || has(it, Measure::Time);
        let all = self.totals.processes.iter().filter(|it| has(it, needed) && is_count(it));
        all.map(|process| &*process.header.tool).collect()
    }
}

fn list(names: BTreeSet<&str>) -> String {
    Vec::from_iter(names).join(", ")
}

/// Why the runs have no tool in common that stored `measure`.
pub fn lack(sides: &[Side; 2], measure: Measure) -> String {
    let what = if measure == Measure::Instructions { "instruction counts" } else { measure.name() };
    match sides.iter().find(|side| side.tools(measure).is_empty()) {
        Some(side) => {
            let tools = list(side.tools(Measure::Launches));
            format!("{} holds no {what}, only results of {tools}; {}", side.name, measure.advice())
        }
        None => {
            let [ours, theirs] = sides.each_ref().map(|side| list(side.tools(measure)));
            format!("A was counted by {ours} and B by {theirs}; use one tool")
        }
    }
}

/// Chooses for each measure a tool that stored it in both runs, if possible one that counts opcodes.
pub fn pairs(sides: &[Side; 2]) -> Result<Vec<Pair>, Error> {
    if let Some(side) = sides.iter().find(|side| side.tools(Measure::Launches).is_empty()) {
        return Err(Error::Report(format!("{} holds no launch", side.name)));
    }
    let common = |measure| &sides[0].tools(measure) & &sides[1].tools(measure);
    let (mut pairs, detailed) =
        (Vec::<Pair>::new(), &common(Measure::Spills) & &common(Measure::Instructions));
    for measure in COMPARED {
        let Some(tool) = common(measure).into_iter().max_by_key(|tool| detailed.contains(tool)) else {
            continue;
        };
        let headers = sides.iter().flat_map(|side| &side.totals.processes).map(|it| &it.header);
        let ways = BTreeSet::from_iter(headers.filter(|header| header.tool == tool).map(counted));
        if measure == Measure::Instructions && ways.len() > 1 {
            let ways = Vec::from_iter(ways).join(" and ");
            return Err(Error::Report(format!("the runs count different things: {ways}")));
        }
        match pairs.iter_mut().find(|pair| pair.runs[0].header.tool == tool) {
            Some(pair) => pair.measures.push(measure),
            None => {
                let runs = [Run::of(&sides[0], tool)?, Run::of(&sides[1], tool)?];
                pairs.push(Pair { runs, measures: vec![measure] });
            }
        }
    }
    Ok(pairs)
}

impl Run {
    fn of(side: &Side, tool: &str) -> Result<Self, Error> {
        let mut processes = Vec::from_iter(side.totals.processes.iter().filter(|it| it.header.tool == tool));
        processes.sort_by_cached_key(|process| (process.header.rank, Reverse(process.stored_launches())));
        let mut run = Self {
            name: side.name,
            header: processes[0].header.clone(),
            kernels: BTreeMap::new(),
            ranks: processes.iter().map(|process| process.header.rank).collect(),
            idle: side.totals.idle.len() as u64,
            gaps: side.totals.gaps.clone(),
            uncounted: processes.iter().map(|it| it.tally.rating.uncounted).sum(),
            account: ranks::account(processes.iter().filter_map(|it| it.account.as_ref()).collect())?,
        };
        // The sums over kernels are no larger than this.
        let mut total = Figures::default();
        processes.iter().try_for_each(|process| total.add(&process.tally.whole))?;
        for (kind, transfers) in processes.iter().flat_map(|process| &process.tally.transfers) {
            let sums = run.kernels.entry(Key::Transfer(kind.to_string())).or_default();
            sums.name = kind.to_string();
            sums.figures.add(&transfers.figures)?;
        }
        for kernel in processes.iter().flat_map(|process| &process.kernels) {
            let sums = run.kernels.entry(Key::Kernel(kernel.mangled.to_string())).or_default();
            sums.name = kernel.name.to_string();
            sums.figures.add(&kernel.figures)?;
            let tables = kernel.sums.tables(&side.totals.shared.dictionary);
            for (opcode, count) in opcodes::counts(&tables).into_iter().flatten() {
                let sum = sums.opcodes.entry(opcode.into()).or_default();
                *sum = add(*sum, count)?;
            }
        }
        Ok(run)
    }

    /// Why its FLOPs, bytes and spills are not those of the whole run, if they are not.
    pub fn lack_of_counts(&self) -> Option<String> {
        let launches = plural(self.uncounted, "launch", "launches");
        (self.uncounted > 0).then(|| format!("{} has {launches} without counts", self.name))
    }

    /// The problems that make a comparison with `later` unsound, and notes that are only for information.
    pub fn caveats(&self, later: &Self) -> (Vec<String>, Vec<String>) {
        let (mut doubts, mut notes) = (Vec::new(), Vec::new());
        if self.ranks.len() != later.ranks.len() {
            let (ours, theirs) = (plural(self.ranks.len() as u64, "process", "processes"), later.ranks.len());
            doubts.push(format!(
                "A has {ours} and B has {theirs}; give each run a new folder, and keep it whole"
            ));
        } else if let Some((ours, theirs)) =
            self.ranks.iter().zip(&later.ranks).find_map(|(a, b)| a.zip(*b).filter(|(a, b)| a != b))
        {
            doubts.push(format!("A has rank {ours} where B has rank {theirs}"));
        }
        for (run, other) in [(self, later), (later, self)] {
            let say = |what: &str, Reason { reason, kernel, launches }: &Reason| {
                let kernel = kernel.as_ref().map(|kernel| format!(" [{kernel}]")).unwrap_or_default();
                let launches = plural(*launches, "launch", "launches");
                format!("{} has {launches} {what}: {reason}{kernel}", run.name)
            };
            doubts.extend(run.gaps.iter().map(|gap| format!("in {}, {gap}", run.name)));
            if run.idle > 0 {
                let others = plural(run.idle, "other process", "other processes");
                notes.push(format!("in {}, {others} started CUDA and stored no launch", run.name));
            }
            doubts.extend(run.account.lost.iter().map(|reason| say("without a result", reason)));
            for reason in &run.account.skipped {
                let is_harmless =
                    FILTERED_OUT.contains(&&*reason.reason) || other.account.skipped.contains(reason);
                if is_harmless { &mut notes } else { &mut doubts }.push(say("skipped", reason));
            }
            notes.extend(run.account.partial.iter().map(|reason| say("counted in part", reason)));
        }
        let (ours, theirs) = (&self.header, &later.header);
        if ours.engine != theirs.engine {
            notes.push(format!("A ran on the engine {} and B on {}", ours.engine, theirs.engine));
        }
        if ours.command != theirs.command {
            let (ours, theirs) = (ours.command.join(" "), theirs.command.join(" "));
            notes.push(format!("A ran `{ours}` and B ran `{theirs}`"));
        }
        (doubts, notes)
    }
}
