//! One side of a comparison, and whether it covers the same work as the other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::print::{counted, plural};
use crate::report::checked::add;
use crate::report::sums::Sums;
use crate::report::totals::Totals;
use crate::report::{By, Gap, Selection, opcodes, ranks};
use crate::{Account, Error, Header, Reason};

/// Launches that were skipped for these reasons were filtered out by the user, so their number may differ between the
/// runs.
const FILTERED_OUT: [&str; 2] = [Reason::BY_NAME, Reason::BY_RANGE];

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
    /// By mangled name.
    pub kernels: BTreeMap<String, Counted>,
    /// The rank of each process, sorted.
    ranks: Vec<Option<u32>>,
    /// The processes that are left out because they launched nothing.
    idle: u64,
    gaps: Vec<Gap>,
    account: Account,
}

#[derive(Default)]
pub struct Counted {
    pub name: String,
    pub launches: u64,
    pub instructions: u64,
    pub opcodes: BTreeMap<String, u64>,
}

impl<'a> Side<'a> {
    pub fn read(name: &'static str, selection: &Selection<'a>) -> Result<Self, Error> {
        match selection.totals(By::Rank, |_, _, _, _| ()) {
            Ok(totals) => Ok(Self { name, totals }),
            Err(Error::Report(problem)) => Err(Error::Report(format!("in {name}, {problem}"))),
            Err(error) => Err(error),
        }
    }

    /// The tools with a kernel whose sums satisfy `test`.
    fn tools(&self, test: impl Fn(&Sums) -> bool) -> BTreeSet<&str> {
        let all =
            self.totals.processes.iter().filter(|it| it.kernels.iter().any(|kernel| test(&kernel.sums)));
        all.map(|process| &*process.header.tool).collect()
    }

    fn counting_tools(&self) -> Result<BTreeSet<&str>, Error> {
        let (counting, all) = (self.tools(|sums| sums.instructions.is_some()), self.tools(|_| true));
        match (counting.is_empty(), all.is_empty()) {
            (false, _) => Ok(counting),
            (true, true) => Err(Error::Report(format!("{} holds no launch", self.name))),
            (true, false) => Err(Error::Report(format!(
                "{} holds no instruction counts, only results of {}; opcode_hist stores them",
                self.name,
                list(all)
            ))),
        }
    }
}

fn list(names: BTreeSet<&str>) -> String {
    Vec::from_iter(names).join(", ")
}

impl Run {
    /// Chooses a tool that both runs have, if possible one that counts opcodes.
    pub fn pair(before: Side, after: Side) -> Result<[Self; 2], Error> {
        let (ours, theirs) = (before.counting_tools()?, after.counting_tools()?);
        let detailed = [&before, &after].map(|side| {
            side.tools(|sums| opcodes::counts(&sums.tables(&side.totals.shared.dictionary)).is_some())
        });
        let best = ours.intersection(&theirs).max_by_key(|&tool| detailed.iter().all(|it| it.contains(tool)));
        let Some(&tool) = best else {
            let (ours, theirs) = (list(ours), list(theirs));
            return Err(Error::Report(format!("A was counted by {ours} and B by {theirs}; use one tool")));
        };
        let headers =
            [&before, &after].into_iter().flat_map(|side| &side.totals.processes).map(|it| &it.header);
        let ways = BTreeSet::from_iter(headers.filter(|header| header.tool == tool).map(counted));
        if ways.len() > 1 {
            let ways = Vec::from_iter(ways).join(" and ");
            return Err(Error::Report(format!("the runs count different things: {ways}")));
        }
        Ok([Self::of(&before, tool)?, Self::of(&after, tool)?])
    }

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
            account: ranks::account(processes.iter().filter_map(|it| it.account.as_ref()).collect())?,
        };
        let mut total = 0;
        for kernel in processes.iter().flat_map(|process| &process.kernels) {
            let (launches, instructions) = (kernel.sums.launches, kernel.sums.instructions.unwrap_or(0));
            total = add(total, instructions)?;
            let sums = run.kernels.entry(kernel.mangled.to_string()).or_default();
            sums.name = kernel.name.to_string();
            sums.launches += launches;
            sums.instructions += instructions;
            let tables = kernel.sums.tables(&side.totals.shared.dictionary);
            for (opcode, count) in opcodes::counts(&tables).into_iter().flatten() {
                let sum = sums.opcodes.entry(opcode.into()).or_default();
                *sum = add(*sum, count)?;
            }
        }
        Ok(run)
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
