//! A ranked table for a terminal. The name is its last column, so that none has to be cut.

use std::io::{self, Write};

use super::rows::{Kind, Row};
use super::{Ranking, Times};
use crate::print::{Grouped, instructions, plural, printable};
use crate::report::measure::Measure;
use crate::report::tally::Gpu;
use crate::wording::{brief, duration, share};

/// A measure's value as a cell.
fn cell(measure: Measure, value: u64) -> String {
    match measure {
        Measure::Time => duration(value),
        Measure::Copied | Measure::Bytes | Measure::Distinct | Measure::Traffic => brief(value, "B"),
        Measure::Launches | Measure::Errors | Measure::Warnings => Grouped(value).to_string(),
        _ => brief(value, ""),
    }
}

/// A rate in units of 10 to this power, in about three digits.
fn rate(per_second: f64, power: i32) -> String {
    match per_second / 10_f64.powi(power) {
        0.0 => "0".into(),
        ..0.005 => "<0.01".into(),
        value @ ..99.95 => format!("{value:.*}", 1 + usize::from(value < 9.995)),
        value => Grouped(value.round() as u64).to_string(),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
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
        self.achieved().iter().try_for_each(|line| writeln!(out, "{line}"))?;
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

    /// The rates of all the work whose counts are known.
    fn achieved(&self) -> Option<String> {
        let (rating, times) = (self.rating()?, self.times()?);
        let (flops, bytes) = (rating.flops_per_second()?, rating.bytes_per_second()?);
        let device = times.gpus.iter().find_map(|gpu| gpu.attributes.as_ref())?;
        let against =
            |share: f64, peak: f64, power| format!(" ({} of {})", percent(share), rate(peak, power));
        let of_flops =
            rating.of_compute_peak().map(|share| against(share, flops / share, 12)).unwrap_or_default();
        let of_bytes = device.bytes_per_second().map(|peak| against(bytes / peak as f64, peak as f64, 9));
        let (flops, bytes, name) = (rate(flops, 12), rate(bytes, 9), printable(&device.name));
        Some(format!(
            "while busy, {flops} TFLOP/s{of_flops} and {bytes} GB/s{} on {name}",
            of_bytes.unwrap_or_default()
        ))
    }

    /// What the tables leave out or take from elsewhere.
    pub fn write_notes(&self, out: &mut impl Write) -> io::Result<()> {
        self.notes.iter().try_for_each(|note| writeln!(out, "  note: {}", printable(note)))
    }

    /// The first `top` rows, and what the others add up to.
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
        let head = (Vec::from_iter(heads.iter().copied().map(String::from)), self.by.name());
        let rows = shown.iter().map(|row| (values(row), &*row.short_name));
        for (cells, name) in std::iter::once(head).chain(rows) {
            for ((cell, width), &head) in cells.iter().zip(&widths).zip(&heads) {
                if head == "verdict" {
                    write!(out, "  {cell:width$}")
                } else {
                    write!(out, "  {cell:>width$}")
                }?;
            }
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
        Ok(())
    }

    /// What a kernel's row has no room for.
    pub fn details(&self, row: &Row) -> Option<String> {
        let (registers, occupancy) = (row.rating.registers()?, percent(row.rating.occupancy()?));
        Some(format!("{registers} registers, room for {occupancy} of an SM's warps"))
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
        // The rates stand for the timed run's other figures, and one screen has no room for both.
        let timed = self.rating().and(self.source(Measure::Time));
        let is_shown = |&measure: &Measure| {
            let is_rated =
                timed.zip(self.source(measure)).is_some_and(|(timed, run)| std::ptr::eq(timed, run));
            !is_rated || [Measure::Time, Measure::Launches, self.sorted_by].contains(&measure)
        };
        for measure in self.total.stored().filter(is_shown) {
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
        }
        if self.has_flop_rates() {
            add("TFLOP/s", self.flop_rate(row).map(|it| rate(it as f64, 12)));
        }
        if let Some(whole) = self.rating() {
            let [copied, ns] =
                [Measure::Copied, Measure::Time].map(|it| figures.get(it).filter(|&it| it > 0));
            let copying = copied.zip(ns).filter(|_| row.kind == Kind::Transfer);
            let copying = copying.map(|(bytes, ns)| 1e9 * bytes as f64 / ns as f64);
            add("GB/s", row.rating.bytes_per_second().or(copying).map(|it| rate(it, 9)));
            if whole.known_ns > 0 {
                add("of limit", row.rating.of_limit().map(percent));
            }
            add("verdict", row.rating.verdict().map(String::from));
        }
        cells
    }
}

impl Times<'_> {
    fn line(&self) -> String {
        let (wall, busy) = (duration(self.wall_ns), share(self.busy_ns, self.wall_ns));
        let any = |flag: fn(&Gpu) -> bool| self.gpus.iter().any(flag);
        let bound = match (any(|gpu| gpu.is_lower_bound), any(|gpu| gpu.is_upper_bound)) {
            (true, true) => "about ",
            (true, false) => "at least ",
            (false, true) => "at most ",
            (false, false) => "",
        };
        let each = || self.gpus.iter().map(|gpu| gpu.busy_ns);
        let [least, most] = [each().min(), each().max()].map(|it| share(it.unwrap_or(0), self.wall_ns));
        let busy = match self.gpus.len() {
            1 => format!("GPU busy {bound}{busy}"),
            count => format!("{count} GPUs busy {bound}{busy} on average, from {least} to {most}"),
        };
        match self.paused_ns {
            0 => format!("wall time {wall}, {busy}"),
            paused => {
                format!("wall time {wall}, {busy} (without {} of pauses for counting)", duration(paused))
            }
        }
    }
}
