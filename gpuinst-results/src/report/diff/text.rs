//! A comparison for a terminal.

use std::io::{self, Write};

use super::Diff;
use super::change::{Compared, KernelChange, Totals};
use crate::Error;
use crate::print::{Grouped, counted, duration, plural, printable};
use crate::report::Measure;

impl Diff {
    /// Writes it as text.
    pub fn write_text(&self, out: &mut impl Write) -> Result<(), Error> {
        let what = counted(&self.header);
        self.kernels.iter().chain(&self.transfers).try_for_each(|it| kernel(out, it, &what))?;
        let changed = self.kernels.len() as u64;
        let all = plural(changed + self.unchanged, "kernel", "kernels");
        match changed {
            0 => writeln!(out, "no change in {all}")?,
            _ => writeln!(out, "{} of {all} changed", Grouped(changed))?,
        }
        totals(out, &self.totals, &what, true)?;
        Ok(self.notes.iter().try_for_each(|note| writeln!(out, "note: {}", printable(note)))?)
    }
}

/// Time is always given. Other measures are if they changed, or for the whole run if they are not 0.
fn totals(out: &mut impl Write, totals: &Totals, what: &str, is_whole: bool) -> io::Result<()> {
    write!(out, "  {} {}", totals.launches, if totals.launches.after == 1 { "launch" } else { "launches" })?;
    if let Some(Compared { change, .. }) = totals.get(Measure::Instructions) {
        write!(out, ", {change} {what} ({})", change.percent())?;
    }
    writeln!(out)?;
    if let Some(waiting) = totals.waiting.filter(|it| it.before.max(it.after) > 0) {
        writeln!(out, "  and {waiting} that depend on timing, which are not compared")?;
    }
    for (&measure, compared @ Compared { change, .. }) in &totals.measures {
        match measure {
            Measure::Instructions => {}
            Measure::Time => {
                let [before, after] = [change.before, change.after].map(duration);
                let is_noise = change.has_changed() && !compared.has_changed(measure);
                let noise = if is_noise { ", within noise" } else { "" };
                writeln!(out, "  time {before} -> {after} ({}{noise})", change.percent())?;
            }
            _ if change.has_changed() || is_whole && change.after > 0 => {
                writeln!(out, "  {measure} {change} ({})", change.percent())?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn kernel(out: &mut impl Write, kernel: &KernelChange, what: &str) -> io::Result<()> {
    let only = kernel.only_in().map(|run| format!("only in {run}: ")).unwrap_or_default();
    writeln!(out, "{only}{}", printable(&kernel.name))?;
    totals(out, &kernel.totals, what, false)?;
    let rows = Vec::from_iter(kernel.opcodes.iter().filter(|_| only.is_empty()).map(|it| {
        let [before, after] = [it.count.before, it.count.after].map(|count| Grouped(count).to_string());
        [printable(&it.opcode).into(), before, after, it.count.percent()]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0).min(200);
    let [names, befores, afters, percents] = [0, 1, 2, 3].map(width);
    for [opcode, before, after, percent] in &rows {
        writeln!(out, "  {opcode:names$}  {before:>befores$} -> {after:>afters$}  {percent:>percents$}")?;
    }
    writeln!(out)
}
