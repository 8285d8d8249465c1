//! The report for a terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::packed::Dictionary;
use super::ranges::{self, RangeTotals, Ranges};
use super::sums::Sums;
use super::totals::{ProcessTotals, Totals};
use super::{By, Selection, ranking};
use crate::print::{self, Grouped, duration, plural, printable};
use crate::record::range_path;
use crate::{Activity, Error, Header, TableKind};

/// The rows of a ranked table, unless the user chooses.
const ROWS: usize = 20;
/// The same for the two tables of a profile, which share a screen.
const PROFILE_ROWS: [usize; 2] = [14, 8];
/// Up to this many kernels, their tables are shown unasked.
const FEW_KERNELS: usize = 3;

pub fn write(out: &mut impl Write, selection: &Selection, totals: &Totals, by: By) -> Result<(), Error> {
    match by.is_ranked() {
        true => ranked(out, selection, totals, by)?,
        false => listed(out, selection, totals, by)?,
    }
    if !totals.idle.is_empty() {
        let others = plural(totals.idle.len() as u64, "other process", "other processes");
        writeln!(out, "gpuinst: {others} started CUDA and stored no launch")?;
    }
    Ok(())
}

/// The headline and the ranked table of each program. Without `by`, `totals` are by operator, and there is a table of
/// kernels and if possible one of operators.
pub fn profile(
    out: &mut impl Write,
    selection: &Selection,
    totals: &Totals,
    by: Option<By>,
) -> Result<(), Error> {
    let rankings = ranking::all(selection, totals, by.unwrap_or(By::Kernel))?;
    let has_ops = |run: &ProcessTotals| by.is_none() && ranking::can_rank(run, By::Op);
    let ops = if totals.processes.iter().any(has_ops) {
        ranking::all(selection, totals, By::Op)?
    } else {
        Vec::new()
    };
    for (index, ranking) in rankings.iter().enumerate() {
        if rankings.len() > 1 {
            title(out, 0, &ranking.title())?;
        }
        ranking.write_headline(out)?;
        let ops = ops.get(index).filter(|ops| ops.runs.iter().any(|run| has_ops(run)));
        let rows = if ops.is_some() { PROFILE_ROWS } else { [ROWS; 2] };
        for (table, rows) in [ranking].into_iter().chain(ops).zip(rows) {
            table.write_table(out, selection.top.or(Some(rows)))?;
            writeln!(out)?;
        }
        ranking.write_notes(out)?;
    }
    Ok(())
}

fn title(out: &mut impl Write, index: usize, title: &str) -> io::Result<()> {
    writeln!(out, "{}{}\n", if index == 0 { "" } else { "\n" }, printable(title))
}

fn ranked(out: &mut impl Write, selection: &Selection, totals: &Totals, by: By) -> Result<(), Error> {
    let top = selection.top.or((!selection.chooses_kernels()).then_some(ROWS));
    for (index, ranking) in ranking::all(selection, totals, by)?.iter().enumerate() {
        title(out, index, &ranking.title())?;
        ranking.write_headline(out)?;
        ranking.write_table(out, top)?;
        if !ranking.rows.is_empty() {
            ranking.write_notes(out)?;
            writeln!(out)?;
        }
        let has_several_runs = ranking.runs.len() > 1;
        if selection.chooses_kernels() || ranking.kernels() <= FEW_KERNELS {
            for row in ranking.top(top).iter().filter(|row| !row.parts.is_empty()) {
                writeln!(out, "{}", printable(row.name))?;
                ranking.details(row).iter().try_for_each(|details| writeln!(out, "  {details}"))?;
                for (run, kernel) in &row.parts {
                    let tool =
                        if has_several_runs { format!("{}: ", run.header.tool) } else { String::new() };
                    writeln!(out, "  {}{}", printable(&tool), amounts(&run.header, &kernel.sums))?;
                    tables(out, &totals.shared.dictionary, &kernel.sums)?;
                }
                writeln!(out)?;
            }
        } else {
            writeln!(out, "--kernel NAME shows a kernel's full name and tables\n")?;
        }
        for run in &ranking.runs {
            if has_several_runs {
                writeln!(out, "{}:", printable(&run.header.tool))?;
            }
            summaries(out, run)?;
        }
    }
    Ok(())
}

/// By launch or by range.
fn listed(out: &mut impl Write, selection: &Selection, totals: &Totals, by: By) -> Result<(), Error> {
    let (dictionary, positions) = (&totals.shared.dictionary, totals.shared.nests.positions());
    for (index, process) in totals.processes.iter().enumerate() {
        let header = &process.header;
        title(out, index, &format!("{}: {}", process.title(), header.command.join(" ")))?;
        match by {
            By::Launch => selection.each_activity(process, |activity| match activity {
                Activity::Launch(launch) => Ok(print::launch(out, header, &launch)?),
                Activity::Transfer(transfer, caller) => Ok(print::transfer(out, transfer, caller)?),
            })?,
            _ => Ranges::new(process, &totals.shared, &positions)
                .each_nest(|it| Ok(range(out, header, dictionary, it)?))?,
        }
        summaries(out, process)?;
    }
    Ok(())
}

/// Findings and the other tables that belong to no launch, and the launch summary.
fn summaries(out: &mut impl Write, process: &ProcessTotals) -> io::Result<()> {
    if !process.summary.is_empty() {
        writeln!(out, "summary:")?;
        print::tables(out, &process.summary)?;
    }
    process.account.iter().try_for_each(|account| write!(out, "{account}"))?;
    for (count, why) in [
        (process.left_out, "in no range that matches"),
        (process.of_other_kernels, "of no kernel that matches"),
    ] {
        if count > 0 {
            writeln!(out, "gpuinst:   {} left out: {why}", Grouped(count))?;
        }
    }
    Ok(())
}

/// As in `2 launches, 1,024 warp instructions`.
fn amounts(header: &Header, sums: &Sums) -> String {
    let instructions = sums.instructions.map(|count| print::instructions(count, header));
    let all = [Some(plural(sums.launches, "launch", "launches")), instructions, sums.time_ns.map(duration)];
    Vec::from_iter(all.into_iter().flatten()).join(", ")
}

fn tables(out: &mut impl Write, dictionary: &Dictionary, sums: &Sums) -> io::Result<()> {
    print::tables(out, &sums.tables(dictionary))?;
    let singles = sums.heads(dictionary).filter(|table| table.kind == TableKind::Single);
    elsewhere(out, "launch", singles.map(|table| &*table.name))
}

/// Names the tables that are shown only `by` something else.
fn elsewhere<'a>(out: &mut impl Write, by: &str, names: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
    match &Vec::from_iter(names)[..] {
        [] => Ok(()),
        names => writeln!(out, "  only with --by {by}: {}", printable(&names.join(", "))),
    }
}

fn range(
    out: &mut impl Write,
    header: &Header,
    dictionary: &Dictionary,
    range: &RangeTotals,
) -> io::Result<()> {
    let name = if range.ranges.is_empty() { "(in no range)".into() } else { range_path(&range.ranges) };
    writeln!(out, "{}\n  {}", printable(&name), amounts(header, &range.sums))?;
    for (kernel, sums) in &range.kernels {
        let work = sums.time_ns.map(duration).or(sums.instructions.map(|count| Grouped(count).to_string()));
        let count = work.map(|work| format!(", {work}")).unwrap_or_default();
        let launches = plural(sums.launches, "launch", "launches");
        writeln!(out, "  kernel {} ({launches}{count})", printable(&kernel.name))?;
    }
    tables(out, dictionary, &range.sums)?;
    let all = range.kernels.iter().flat_map(|(_, sums)| sums.heads(dictionary));
    let by_offset = all.filter(|table| table.kind != TableKind::Single && ranges::is_by_offset(table));
    elsewhere(out, "kernel", BTreeSet::from_iter(by_offset.map(|table| &*table.name)))?;
    writeln!(out)
}
