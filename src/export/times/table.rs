//! The table `times`: a row for each thread, warp or block.

use std::marker::PhantomData;

use anyhow::Result;
use gpuinst_results::trace::{Run, Timed};

use super::{Timing, Timings};
use crate::export::columns::{Column, LAUNCH_KEY, Of, Type, Value, number, optional};
use crate::export::output::Lines;
use crate::export::text::{Syntax, Text};

struct Row {
    run: Run,
    block: [u32; 3],
    warp: Option<u8>,
    thread: Option<u32>,
    megahertz: Option<u64>,
    has_region: bool,
}

const TIMES: &[Column<Of<Row>>] = &[
    ("block", Type::Number, |row| number(row.run.block)),
    ("block_x", Type::Number, |row| number(row.block[0])),
    ("block_y", Type::Number, |row| number(row.block[1])),
    ("block_z", Type::Number, |row| number(row.block[2])),
    ("warp", Type::Number, |row| optional(row.warp, number)),
    ("thread", Type::Number, |row| optional(row.thread, number)),
    ("sm", Type::Number, |row| number(row.run.sm)),
    ("cycles", Type::Number, |row| number(row.run.cycles)),
    ("nanoseconds", Type::Number, |row| {
        optional(row.megahertz, |rate| {
            number(row.run.cycles.saturating_mul(1000).saturating_add(rate / 2) / rate)
        })
    }),
    ("visits", Type::Number, |row| if row.has_region { number(row.run.visits) } else { Value::Null }),
    ("start_ns", Type::Number, |row| number(row.run.timer[0])),
    ("end_ns", Type::Number, |row| number(row.run.timer[1])),
    ("start_cycle", Type::Number, |row| number(row.run.clock[0])),
    ("end_cycle", Type::Number, |row| number(row.run.clock[1])),
];

pub struct Rows<'a, S> {
    lines: Lines<'a>,
    syntax: PhantomData<S>,
}

impl<'a, S: Syntax> Rows<'a, S> {
    pub fn new(mut lines: Lines<'a>) -> Self {
        let names = LAUNCH_KEY.iter().map(|column| column.0).chain(TIMES.iter().map(|column| column.0));
        Text::<S>::put_heading(&mut lines, &names.collect::<Vec<_>>());
        Self { lines, syntax: PhantomData }
    }
}

impl<S: Syntax> Timings for Rows<'_, S> {
    fn launch(&mut self, launch: &Timing) -> Result<()> {
        let mut key = Vec::new();
        Text::<S>::put_fields(&mut key, LAUNCH_KEY, launch.of);
        let (megahertz, has_region) = (Some(launch.megahertz).filter(|&rate| rate > 0), launch.has_region);
        let mut put = |run: Run, warp, thread| {
            let row =
                Row { run, block: launch.of.coordinates(run.block), warp, thread, megahertz, has_region };
            Text::<S>::row(&mut self.lines, |out| {
                out.extend_from_slice(&key);
                Text::<S>::put_fields(out, TIMES, &row);
            })
        };
        match launch.unit {
            Timed::Block => launch.blocks().try_for_each(|runs| put(launch.whole(runs), None, None)),
            Timed::Warp => launch.runs.iter().try_for_each(|&run| put(run, Some(run.warp), None)),
            Timed::Thread => {
                launch.runs.chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp)).try_for_each(|runs| {
                    let of_lane =
                        |lane: u32| Some((lane, *runs.iter().find(|run| run.lanes >> lane & 1 == 1)?));
                    let mut threads = (0..32).filter_map(of_lane);
                    threads.try_for_each(|(lane, run)| {
                        put(run, Some(run.warp), Some(32 * u32::from(run.warp) + lane))
                    })
                })
            }
        }
    }

    fn finish(mut self) -> Result<()> {
        Ok(self.lines.flush()?)
    }
}
