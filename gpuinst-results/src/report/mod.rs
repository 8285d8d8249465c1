//! Renders stored results as text, JSON or CSV. Memory grows with the kernels, not the launches.

mod csv;
mod ranks;
mod totals;

use std::io::Write;

pub use self::csv::without_formula;
use self::totals::ProcessTotals;
use crate::print::{self, plural, printable};
use crate::{Error, Launch, Process};

/// The form of a report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One JSON document.
    Json,
    /// One row for each row of a table. Its name is needed only if there are several.
    Csv(Option<String>),
}

/// What a report has an entry for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Each kernel, with the sums over its launches, the busiest first. The ranks of a job are summed too.
    #[default]
    Kernel,
    /// The same, with each rank by itself.
    Rank,
    /// Each launch.
    Launch,
}

/// Writes the report, and returns the names of the processes whose results have no account because
/// they were cut short.
pub fn write(
    out: &mut impl Write,
    processes: &[Process],
    format: &Format,
    by: By,
) -> Result<Vec<String>, Error> {
    let (mut totals, mut cut_short) = (Vec::new(), Vec::new());
    for process in processes {
        match ProcessTotals::read(process) {
            Ok(_) if by == By::Launch && !process.is_file() => {
                return Err(Error::Report("listing the launches needs a file, not a pipe".into()));
            }
            Ok(read) => {
                cut_short.extend(read.account.is_none().then(|| process.name()));
                totals.push(read);
            }
            // One process that could store nothing must not hide the results of the others.
            Err(Error::Empty(_)) if processes.len() > 1 => cut_short.push(process.name()),
            Err(error) => return Err(error),
        }
    }
    let totals = if by == By::Kernel { ranks::merge(totals)? } else { totals };
    match format {
        Format::Text => totals.iter().enumerate().try_for_each(|(index, process)| {
            out.write_all(if index == 0 { b"" } else { b"\n" })?;
            text(out, process, by)
        })?,
        Format::Json => json(out, &totals, by)?,
        Format::Csv(table) => csv::write(out, &totals, table.as_deref(), by)?,
    }
    out.flush()?;
    Ok(cut_short)
}

fn each_launch(
    process: &ProcessTotals,
    mut visit: impl FnMut(&Launch) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut reader = process.source.read()?;
    while let Some(launch) = reader.next_launch()? {
        visit(&launch)?;
    }
    Ok(())
}

fn text(out: &mut impl Write, process: &ProcessTotals, by: By) -> Result<(), Error> {
    let header = &process.header;
    let what = if process.members.is_empty() { "process " } else { "" };
    let title = format!("{} in {what}{}: {}", header.tool, process.name, header.command.join(" "));
    writeln!(out, "{}\n", printable(&title))?;
    if by == By::Launch {
        each_launch(process, |launch| Ok(print::launch(out, header, launch)?))?;
    }
    for kernel in process.kernels.iter().filter(|_| by != By::Launch) {
        write!(out, "{}\n  {}", printable(&kernel.name), plural(kernel.launches, "launch", "launches"))?;
        kernel
            .instructions
            .iter()
            .try_for_each(|&count| write!(out, ", {}", print::instructions(count, header)))?;
        writeln!(out)?;
        print::tables(out, &kernel.tables)?;
        if !kernel.singles.is_empty() {
            let names: Vec<&str> = kernel.singles.iter().map(|table| &*table.name).collect();
            writeln!(out, "  only with --by launch: {}", printable(&names.join(", ")))?;
        }
        writeln!(out)?;
    }
    if !process.summary.is_empty() {
        writeln!(out, "summary:")?;
        print::tables(out, &process.summary)?;
    }
    Ok(process.account.iter().try_for_each(|account| write!(out, "{account}"))?)
}

fn json(out: &mut impl Write, totals: &[ProcessTotals], by: By) -> Result<(), Error> {
    fn value(out: &mut impl Write, before: &str, value: &impl serde::Serialize) -> Result<(), Error> {
        out.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(out, value).map_err(std::io::Error::from)?)
    }

    write!(out, "{{\"processes\":[")?;
    for (index, process) in totals.iter().enumerate() {
        value(out, if index == 0 { "\n{\"name\":" } else { ",\n{\"name\":" }, &process.name)?;
        if !process.members.is_empty() {
            value(out, ",\"members\":", &process.members)?;
        }
        value(out, ",\"header\":", &process.header)?;
        value(out, ",\"account\":", &process.account)?;
        value(out, ",\"summary\":", &process.summary)?;
        write!(out, ",\"{}\":[", if by != By::Launch { "kernels" } else { "launches" })?;
        let mut separator = "\n";
        let mut next = || std::mem::replace(&mut separator, ",\n");
        match by {
            By::Kernel | By::Rank => {
                process.kernels.iter().try_for_each(|kernel| value(out, next(), kernel))?
            }
            By::Launch => each_launch(process, |launch| value(out, next(), launch))?,
        }
        write!(out, "]}}")?;
    }
    Ok(writeln!(out, "]}}")?)
}
