//! The runs as a timeline for Perfetto.
//!
//! Each SM is a group, and so are a stream's launches. A block takes the first rows of its SM that are free.

use std::sync::Arc;

use anyhow::Result;
use gpuinst_results::print::shape;
use gpuinst_results::trace::Run;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{Timing, Timings};
use crate::export::output::Put;
use crate::export::perfetto::{self, Document, Slots};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Stream { context: u64, stream: u64 },
    Sm(u32),
}

/// The id of a group, a slot in it, and a warp of the block there or `None` for the slot's own row.
type Row = (u64, usize, Option<u8>);

pub struct Perfetto<'a> {
    document: Document<'a>,
    /// By process and GPU, each with its id.
    groups: FxHashMap<(Arc<str>, u32, Group), (u64, Slots)>,
    rows: FxHashMap<Row, perfetto::Row>,
}

impl<'a> Perfetto<'a> {
    pub fn new(document: Document<'a>) -> Self {
        Self { document, groups: FxHashMap::default(), rows: FxHashMap::default() }
    }

    /// Takes the first slot of `group` that is free for `span`.
    fn slot(&mut self, launch: &Timing, group: Group, span: [u64; 2]) -> (u64, usize) {
        let (process, device) = (&launch.of.process, launch.of.launch.device);
        let (id, slots) = self.groups.entry((process.clone(), device, group)).or_insert_with(|| {
            let (name, order) = match group {
                Group::Stream { context, stream } => {
                    (format!("Launches of context {context}, stream {stream}"), 0)
                }
                Group::Sm(sm) => (format!("SM {sm:03}"), 1 + u64::from(sm)),
            };
            (self.document.group(&format!("{name}, GPU {device}, {process}"), order), Slots::default())
        });
        (*id, slots.take(span))
    }

    /// `holds` says what the slot's own row has.
    fn row(&mut self, row @ (group, slot, warp): Row, holds: &str) -> perfetto::Row {
        *self.rows.entry(row).or_insert_with(|| {
            let name = warp
                .map_or(format!("{holds} {slot:02}"), |warp| format!("{holds} {slot:02}, warp {warp:02}"));
            self.document.row(group, &name, 33 * slot as u64 + warp.map_or(0, |warp| 1 + u64::from(warp)))
        })
    }

    /// A slice for a block, or for one of its warps.
    fn run(&mut self, launch: &Timing, row: Row, run: &Run) {
        let ids = self.row(row, "blocks");
        let (out, number) = (self.document.start_slice(ids, run.timer), launch.of.launch.number);
        match row.2 {
            None => out.put("\"launch ").put_decimal(number).put("\",\"args\":{"),
            Some(warp) => out.put("\"warp\",\"args\":{\"warp\":").put_decimal(warp).put(","),
        };
        out.put("\"launch\":").put_decimal(number).put(",\"block\":").put_decimal(run.block);
        out.put(",\"cycles\":").put_decimal(run.clock[1] - run.clock[0]);
        if launch.has_region {
            out.put(",\"region_cycles\":")
                .put_decimal(run.cycles)
                .put(",\"visits\":")
                .put_decimal(run.visits);
        }
        out.put("}}");
    }
}

impl Timings for Perfetto<'_> {
    fn launch(&mut self, timing: &Timing) -> Result<()> {
        let (launch, span) = (&timing.of.launch, timing.whole(timing.runs).timer);
        let (group, slot) =
            self.slot(timing, Group::Stream { context: launch.context, stream: launch.stream }, span);
        let (grid, block) = (shape(launch.grid), shape(launch.block));
        let args = json!({ "launch": launch.number, "grid": grid, "block": block, "MHz": timing.megahertz });
        let row = self.row((group, slot, None), "launches");
        self.document.slice(row, span, &timing.of.kernel.name, &args);

        let mut blocks: Vec<(Run, &[Run])> = timing.blocks().map(|runs| (timing.whole(runs), runs)).collect();
        blocks.sort_unstable_by_key(|(block, _)| (block.timer, block.block));
        for (block, runs) in blocks {
            let (group, slot) = self.slot(timing, Group::Sm(block.sm), block.timer);
            self.run(timing, (group, slot, None), &block);
            for warp in runs.chunk_by(|a, b| a.warp == b.warp).map(|runs| timing.whole(runs)) {
                self.run(timing, (group, slot, Some(warp.warp)), &warp);
            }
            self.document.pass_on()?;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        Ok(self.document.finish()?)
    }
}
