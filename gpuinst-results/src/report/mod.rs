//! Renders stored results as text, JSON or CSV. Memory grows with the kernels, not the launches.

mod csv;
mod totals;

use std::io::Write;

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
    /// Each kernel, with the sums over its launches, the busiest first.
    #[default]
    Kernel,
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
    let totals: Vec<ProcessTotals> = processes.iter().map(ProcessTotals::read).collect::<Result<_, _>>()?;
    match format {
        Format::Text => totals.iter().try_for_each(|process| text(out, process, by))?,
        Format::Json => json(out, &totals, by)?,
        Format::Csv(table) => csv::write(out, &totals, table.as_deref(), by)?,
    }
    out.flush()?;
    Ok(totals.into_iter().filter(|process| process.account.is_none()).map(|process| process.name).collect())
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
    let title = format!("{} in process {}: {}", header.tool, process.name, header.command.join(" "));
    writeln!(out, "{}\n", printable(&title))?;
    if by == By::Launch {
        each_launch(process, |launch| Ok(print::launch(out, header, launch)?))?;
    }
    for kernel in process.kernels.iter().filter(|_| by == By::Kernel) {
        write!(out, "{}\n  {}", printable(&kernel.name), plural(kernel.launches, "launch", "launches"))?;
        kernel
            .instructions
            .iter()
            .try_for_each(|&count| write!(out, ", {}", print::instructions(count, header)))?;
        writeln!(out)?;
        print::tables(out, &kernel.tables)?;
        writeln!(out)?;
    }
    print::tables(out, &process.summary)?;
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
        value(out, ",\"header\":", &process.header)?;
        value(out, ",\"account\":", &process.account)?;
        value(out, ",\"summary\":", &process.summary)?;
        write!(out, ",\"{}\":[", if by == By::Kernel { "kernels" } else { "launches" })?;
        let mut separator = "\n";
        let mut next = || std::mem::replace(&mut separator, ",\n");
        match by {
            By::Kernel => process.kernels.iter().try_for_each(|kernel| value(out, next(), kernel))?,
            By::Launch => each_launch(process, |launch| value(out, next(), launch))?,
        }
        write!(out, "]}}")?;
    }
    Ok(writeln!(out, "]}}")?)
}
