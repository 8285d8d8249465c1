//! The report as one JSON document.

use std::io::{self, Write};

use serde::Serialize;

use super::ranges::Ranges;
use super::ranking::{self, Ranking};
use super::sums::{Shown, Sums};
use super::totals::{KernelTotals, ProcessTotals, Totals};
use super::{By, Selection};
use crate::{Activity, Caller, Error, Transfer};

#[derive(Serialize)]
struct Kernel<'a> {
    kernel: u32,
    name: &'a str,
    mangled: &'a str,
    #[serde(flatten)]
    sums: Shown<'a>,
}

impl<'a> Kernel<'a> {
    fn new(kernel: &'a KernelTotals, sums: &'a Sums, totals: &'a Totals) -> Self {
        let sums = sums.shown(&totals.shared.dictionary);
        Self { kernel: kernel.id, name: &kernel.name, mangled: &kernel.mangled, sums }
    }
}

#[derive(Serialize)]
struct Range<'a> {
    ranges: &'a [&'a str],
    #[serde(flatten)]
    sums: Shown<'a>,
    kernels: Vec<Kernel<'a>>,
}

#[derive(Serialize)]
struct Called<'a> {
    #[serde(flatten)]
    transfer: &'a Transfer,
    #[serde(flatten)]
    caller: &'a Caller,
}

pub fn write(out: &mut impl Write, selection: &Selection, totals: &Totals, by: By) -> Result<(), Error> {
    let rankings = if by.is_ranked() { ranking::all(selection, totals, by)? } else { Vec::new() };
    let positions = totals.shared.nests.positions();
    write!(out, "{{\"processes\":[")?;
    for (index, process) in totals.processes.iter().enumerate() {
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
            By::Kernel | By::Rank | By::Op | By::Line => {
                write!(out, ",\"kernels\":[")?;
                for kernel in &process.kernels {
                    value(out, next(), &Kernel::new(kernel, &kernel.sums, totals))?;
                }
            }
            By::Range => {
                write!(out, ",\"ranges\":[")?;
                Ranges::new(process, &totals.shared, &positions).each_nest(|range| {
                    let kernels =
                        range.kernels.iter().map(|(it, sums)| Kernel::new(it, sums, totals)).collect();
                    let sums = range.sums.shown(&totals.shared.dictionary);
                    value(out, next(), &Range { ranges: &range.ranges, sums, kernels })
                })?
            }
            By::Launch => {
                write!(out, ",\"launches\":[")?;
                selection.each_launch(process, |launch| value(out, next(), launch))?;
                if process.header.timed {
                    transfers(out, selection, process)?;
                }
            }
        }
        write!(out, "]}}")?;
    }
    write!(out, "]")?;
    if by.is_ranked() {
        programs(out, &rankings, selection.top)?;
    }
    let gaps = Vec::from_iter(totals.gaps.iter().map(ToString::to_string));
    for (field, list) in [(",\n\"gaps\":", &gaps), (",\n\"idle\":", &totals.idle)] {
        if !list.is_empty() {
            value(out, field, list)?;
        }
    }
    Ok(writeln!(out, "}}")?)
}

/// Ends the list of launches, and writes that of the copies and memsets up to its end.
fn transfers(out: &mut impl Write, selection: &Selection, process: &ProcessTotals) -> Result<(), Error> {
    let mut separator = "\n";
    write!(out, "],\"transfers\":[")?;
    selection.each_activity(process, |activity| match activity {
        Activity::Transfer(transfer, caller) => {
            value(out, std::mem::replace(&mut separator, ",\n"), &Called { transfer, caller })
        }
        Activity::Launch(_) => Ok(()),
    })
}

fn programs(out: &mut impl Write, rankings: &[Ranking], top: Option<usize>) -> Result<(), Error> {
    write!(out, ",\n\"programs\":[")?;
    for (index, ranking) in rankings.iter().enumerate() {
        value(out, if index == 0 { "\n" } else { ",\n" }, &ranking.shown(top))?;
    }
    Ok(write!(out, "]")?)
}

pub fn value(out: &mut impl Write, before: &str, value: &impl Serialize) -> Result<(), Error> {
    out.write_all(before.as_bytes())?;
    Ok(serde_json::to_writer(out, value).map_err(io::Error::from)?)
}
