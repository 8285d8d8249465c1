//! The report as one JSON document, with a line for each entry.

use std::io::{self, Write};

use super::totals::ProcessTotals;
use super::{By, Selection, ranges};
use crate::Error;

pub fn write(
    out: &mut impl Write,
    selection: &Selection,
    totals: &[ProcessTotals],
    by: By,
) -> Result<(), Error> {
    write!(out, "{{\"processes\":[")?;
    for (index, process) in totals.iter().enumerate() {
        value(out, if index == 0 { "\n{\"name\":" } else { ",\n{\"name\":" }, &process.name)?;
        if process.sources.len() > 1 {
            value(out, ",\"members\":", &Vec::from_iter(process.sources.iter().map(|it| it.name())))?;
        }
        value(out, ",\"header\":", &process.header)?;
        value(out, ",\"account\":", &process.account)?;
        if process.left_out > 0 {
            value(out, ",\"left_out\":", &process.left_out)?;
        }
        value(out, ",\"summary\":", &process.summary)?;
        let mut separator = "\n";
        let mut next = || std::mem::replace(&mut separator, ",\n");
        match by {
            By::Kernel | By::Rank => {
                write!(out, ",\"kernels\":[")?;
                process.kernels.iter().try_for_each(|kernel| value(out, next(), kernel))?
            }
            By::Range => {
                write!(out, ",\"ranges\":[")?;
                ranges::of(process)?.iter().try_for_each(|range| value(out, next(), range))?
            }
            By::Launch => {
                write!(out, ",\"launches\":[")?;
                selection.each_launch(process, |launch| value(out, next(), launch))?
            }
        }
        write!(out, "]}}")?;
    }
    Ok(writeln!(out, "]}}")?)
}

pub fn value(out: &mut impl Write, before: &str, value: &impl serde::Serialize) -> Result<(), Error> {
    out.write_all(before.as_bytes())?;
    Ok(serde_json::to_writer(out, value).map_err(io::Error::from)?)
}
