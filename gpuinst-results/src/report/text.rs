//! The report for a terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::ranges::{self, RangeTotals};
use super::totals::{ProcessTotals, Sums};
use super::{By, Selection};
use crate::print::{self, Grouped, plural, printable};
use crate::record::range_path;
use crate::{Error, Header};

pub fn write(
    out: &mut impl Write,
    selection: &Selection,
    totals: &[ProcessTotals],
    by: By,
) -> Result<(), Error> {
    for (index, process) in totals.iter().enumerate() {
        let header = &process.header;
        let gap = if index == 0 { "" } else { "\n" };
        let what = if process.sources.len() == 1 { "process " } else { "" };
        let title = format!("{} in {what}{}: {}", header.tool, process.name, header.command.join(" "));
        writeln!(out, "{gap}{}\n", printable(&title))?;
        match by {
            By::Launch => selection.each_launch(process, |launch| Ok(print::launch(out, header, launch)?))?,
            By::Range => ranges::of(process)?.iter().try_for_each(|it| range(out, header, it))?,
            By::Kernel | By::Rank => process.kernels.iter().try_for_each(|kernel| {
                heading(out, header, &kernel.name, &kernel.sums)?;
                tables(out, &kernel.sums).and_then(|()| writeln!(out))
            })?,
        }
        if !process.summary.is_empty() {
            writeln!(out, "summary:")?;
            print::tables(out, &process.summary)?;
        }
        process.account.iter().try_for_each(|account| write!(out, "{account}"))?;
        if process.left_out > 0 {
            writeln!(out, "gpuinst:   {} left out: in no range that matches", Grouped(process.left_out))?;
        }
    }
    Ok(())
}

fn heading(out: &mut impl Write, header: &Header, name: &str, sums: &Sums) -> io::Result<()> {
    write!(out, "{}\n  {}", printable(name), plural(sums.launches, "launch", "launches"))?;
    sums.instructions
        .iter()
        .try_for_each(|&count| write!(out, ", {}", print::instructions(count, header)))?;
    writeln!(out)
}

fn tables(out: &mut impl Write, sums: &Sums) -> io::Result<()> {
    print::tables(out, &sums.tables)?;
    elsewhere(out, "launch", sums.singles.iter().map(|table| &*table.name))
}

/// Names the tables that are shown only `by` something else.
fn elsewhere<'a>(out: &mut impl Write, by: &str, names: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
    match &Vec::from_iter(names)[..] {
        [] => Ok(()),
        names => writeln!(out, "  only with --by {by}: {}", printable(&names.join(", "))),
    }
}

fn range(out: &mut impl Write, header: &Header, range: &RangeTotals) -> io::Result<()> {
    let name = if range.ranges.is_empty() { "(in no range)".into() } else { range_path(range.ranges) };
    heading(out, header, &name, &range.sums)?;
    for kernel in &range.kernels {
        let count = kernel.sums.instructions.map(|count| format!(", {}", Grouped(count))).unwrap_or_default();
        let launches = plural(kernel.sums.launches, "launch", "launches");
        writeln!(out, "  kernel {} ({launches}{count})", printable(&kernel.name))?;
    }
    tables(out, &range.sums)?;
    let all = range.kernels.iter().flat_map(|kernel| &kernel.sums.tables);
    let of_places = all.filter(|table| ranges::is_about_places(table)).map(|table| &*table.name);
    elsewhere(out, "kernel", BTreeSet::from_iter(of_places))?;
    writeln!(out)
}
