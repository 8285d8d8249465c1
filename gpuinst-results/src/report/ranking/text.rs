//! A ranked table for a terminal. The name is its last column, so that none has to be cut.

use std::io::{self, Write};

use super::rows::{Kind, Row};
use super::{Ranking, Times};
use crate::print::{Grouped, instructions, plural, printable};
use crate::report::measure::Measure;
use crate::wording::{brief, duration, share};

/// A measure's value as a cell.
fn cell(measure: Measure, value: u64) -> String {
    match measure {
        Measure::Time => duration(value),
        Measure::Copied | Measure::Bytes => brief(value, "B"),
        Measure::Launches | Measure::Errors | Measure::Warnings => Grouped(value).to_string(),
        _ => brief(value, ""),
    }
}

impl Ranking<'_> {
    /// As in `profile in process node-41: ./app`.
    pub fn title(&self) -> String {
        let runs = self.runs.iter().map(|run| run.title());
        format!("{}: {}", Vec::from_iter(runs).join(", "), self.runs[0].header.command.join(" "))
    }

    /// The figures of the whole run, and an empty line. If it launched nothing there are none.
    pub fn write_headline(&self, out: &mut impl Write) -> io::Result<()> {
        let Some(run) = self.source(Measure::Launches) else { return Ok(()) };
        self.times().iter().try_for_each(|times| writeln!(out, "{}", times.line()))?;
        let launches = run.launches_in_ranges();
        write!(out, "{}", plural(launches, "launch", "launches"))?;
        if let Some(transfers @ 1..) = self.total.get(Measure::Launches).map(|all| all - launches) {
            write!(out, ", {}", plural(transfers, "copy or memset", "copies and memsets"))?;
        }
        if let Some((count, run)) =
            self.total.get(Measure::Instructions).zip(self.source(Measure::Instructions))
        {
            write!(out, ", {}", instructions(count, &run.header))?;
        }
        writeln!(out, "\n")
    }

    /// The first `top` rows, what the others add up to, and an empty line.
    pub fn write_table(&self, out: &mut impl Write, top: Option<usize>) -> io::Result<()> {
        let (shown, rest) = self.rows.split_at(self.top(top).len());
        if shown.is_empty() {
            return Ok(());
        }
        let heads = Vec::from_iter(self.cells(&shown[0]).into_iter().map(|(head, _)| head));
        let values = |row| Vec::from_iter(self.cells(row).into_iter().map(|(_, cell)| cell));
        let mut widths = Vec::from_iter(heads.iter().map(|head| head.len()));
        for cells in shown.iter().map(values) {
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let head = (Vec::from_iter(heads.into_iter().map(String::from)), self.by.name());
        let rows = shown.iter().map(|row| (values(row), &*row.short_name));
        for (cells, name) in std::iter::once(head).chain(rows) {
            cells.iter().zip(&widths).try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
            writeln!(out, "  {}", printable(name))?;
        }
        if !rest.is_empty() {
            let sum =
                rest.iter().filter_map(|row| row.figures.get(self.sorted_by)).fold(0, u64::saturating_add);
            let (more, part) = (plural(rest.len() as u64, "more row", "more rows"), self.share(sum));
            writeln!(
                out,
                "  and {more} with {part} of the {}; --top {} shows all",
                self.sorted_by,
                self.rows.len()
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "  note: {}", printable(note)))?;
        writeln!(out)
    }

    pub fn kernels(&self) -> usize {
        self.rows.iter().filter(|row| row.kind == Kind::Kernel).count()
    }

    fn share(&self, value: u64) -> String {
        share(value, self.total.get(self.sorted_by).unwrap_or(0))
    }

    /// The head and the text of each cell before the name.
    fn cells(&self, row: &Row) -> Vec<(&'static str, String)> {
        let (mut cells, figures) = (Vec::new(), &row.figures);
        let mut add = |head, text: Option<String>| cells.push((head, text.unwrap_or_else(|| "-".into())));
        for measure in self.total.stored() {
            let value = figures.get(measure);
            add(measure.name(), value.map(|value| cell(measure, value)));
            if measure == self.sorted_by {
                add("share", value.map(|value| self.share(value)));
            }
            if measure == Measure::Launches && self.total.get(Measure::Time).is_some() {
                let mean =
                    figures.get(Measure::Time).zip(value).and_then(|(time, count)| time.checked_div(count));
                add("mean", mean.map(duration));
            }
            if measure == Measure::Flops && self.has_flop_rates() {
                add("FLOP/s", self.flop_rate(row).map(|rate| brief(rate, "")));
            }
        }
        cells
    }
}

impl Times<'_> {
    fn line(&self) -> String {
        let (wall, busy) = (duration(self.wall_ns), share(self.busy_ns, self.wall_ns));
        let bound = if self.gpus.iter().any(|gpu| gpu.is_upper_bound) { "at most " } else { "" };
        let each = || self.gpus.iter().map(|gpu| gpu.busy_ns);
        let [least, most] = [each().min(), each().max()].map(|it| share(it.unwrap_or(0), self.wall_ns));
        match self.gpus.len() {
            1 => format!("wall time {wall}, GPU busy {bound}{busy}"),
            count => format!(
                "wall time {wall}, {count} GPUs busy {bound}{busy} on average, from {least} to {most}"
            ),
        }
    }
}
