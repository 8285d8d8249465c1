//! Sums the processes that are the ranks of one job.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::map::Entry;
use rustc_hash::FxHashMap;

use super::checked::add;
use super::ordered::Map;
use super::sums::sum;
use super::tally::Tally;
use super::totals::{Identity, KernelTotals, ProcessTotals};
use crate::{Account, Error, Header, Reason};

/// Whether two processes are ranks that ran one command under one tool.
fn are_of_one_job(a: &Header, b: &Header) -> bool {
    // PyTorch's older launcher gives each rank an argument of its own.
    let is_shared = |word: &&String| !word.replace('_', "-").starts_with("--local-rank=");
    a.rank.and(b.rank).is_some()
        && (&a.tool, a.unit, a.exclude_predicated_off) == (&b.tool, b.unit, b.exclude_predicated_off)
        && a.command.iter().filter(is_shared).eq(b.command.iter().filter(is_shared))
}

/// Merges the ranks of each job into one entry, and leaves the other processes as they are.
pub fn merge(processes: Vec<ProcessTotals>) -> Result<Vec<ProcessTotals>, Error> {
    let mut jobs: Vec<Vec<ProcessTotals>> = Vec::new();
    for process in processes {
        match jobs.iter_mut().find(|job| are_of_one_job(&job[0].header, &process.header)) {
            Some(job) => job.push(process),
            None => jobs.push(vec![process]),
        }
    }
    let mut merged = Vec::new();
    for mut job in jobs {
        job.sort_by_key(|process| process.header.rank);
        let ranks: BTreeSet<u32> = job.iter().filter_map(|process| process.header.rank).collect();
        if ranks.len() < 2 {
            merged.extend(job);
            continue;
        }
        let again =
            if job.len() > ranks.len() { format!(" ({} processes)", job.len()) } else { String::new() };
        let summary = sum(&Vec::from_iter(job.iter_mut().flat_map(|process| process.summary.drain(..))))?;
        let accounts: Option<Vec<&Account>> = job.iter().map(|process| process.account.as_ref()).collect();
        let mut whole = ProcessTotals {
            sources: job.iter().flat_map(|process| process.sources.clone()).collect(),
            name: format!("ranks {}{again}", ranges(ranks)),
            left_out: job.iter().map(|process| process.left_out).sum(),
            of_other_kernels: job.iter().map(|process| process.of_other_kernels).sum(),
            tally: Tally::default(),
            header: job[0].header.clone(),
            summary,
            account: accounts.map(account).transpose()?,
            kernels: Vec::new(),
            in_ranges: Map::default(),
        };
        add_kernels(&mut whole, job)?;
        merged.push(whole);
    }
    Ok(merged)
}

/// As in `0-3,6`.
fn ranges(ranks: BTreeSet<u32>) -> String {
    let show = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(ranks).chunk_by(|a, b| b - a == 1).map(show).collect::<Vec<_>>().join(",")
}

/// Kernels are paired by name. Where a process has several of one name, they are paired in the order of their ids.
fn add_kernels(whole: &mut ProcessTotals, job: Vec<ProcessTotals>) -> Result<(), Error> {
    let mut all = Map::<Identity, KernelTotals>::default();
    for mut process in job {
        let mut ids = FxHashMap::default();
        process.kernels.sort_by_key(|kernel| kernel.id);
        for mut kernel in process.kernels {
            let entry = all.entry(kernel.identity());
            let id = entry.index() as u32;
            ids.insert(std::mem::replace(&mut kernel.id, id), id);
            match entry {
                Entry::Occupied(mut known) => {
                    known.get_mut().sums.add(&kernel.sums)?;
                    known.get_mut().figures.add(&kernel.figures)?;
                    known.get_mut().rating.add(&kernel.rating);
                }
                Entry::Vacant(place) => _ = place.insert(kernel),
            }
        }
        whole.tally.add(process.tally)?;
        for ((nest, kernel), sums) in process.in_ranges {
            whole.in_ranges.entry((nest, ids[&kernel])).or_default().add(&sums)?;
        }
    }
    whole.kernels = all.into_values().collect();
    whole.kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.sums.work()));
    Ok(())
}

pub fn account(accounts: Vec<&Account>) -> Result<Account, Error> {
    let reasons = |of: fn(&Account) -> &[Reason]| -> Result<Vec<Reason>, Error> {
        let mut sums = BTreeMap::new();
        for Reason { reason, kernel, launches } in accounts.iter().flat_map(|account| of(account)) {
            let sum = sums.entry((reason.clone(), kernel.clone())).or_default();
            *sum = add(*sum, *launches)?;
        }
        Ok(sums.into_iter().map(|((reason, kernel), launches)| Reason { reason, kernel, launches }).collect())
    };
    Ok(Account {
        seen: accounts.iter().map(|account| account.seen).try_fold(0, add)?,
        instrumented: accounts.iter().map(|account| account.instrumented).try_fold(0, add)?,
        skipped: reasons(|account| &account.skipped)?,
        lost: reasons(|account| &account.lost)?,
        partial: reasons(|account| &account.partial)?,
    })
}
