//! The report as one web page. The results go into it as JSON, from which the scripts in `page` draw it.

mod by_range;
mod launches;
mod peaks;
mod program;
mod sequence;
mod sources;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use self::launches::{Launches, Stacks};
use self::program::Program;
use super::nests::Nests;
use super::{By, Gap, Selection, opcodes, ranks};
use crate::{Activity, Error};

/// What every page starts with, so that a report can be told from other files.
pub const HTML_START: &str = "<!doctype html>\n<!-- gpuinst report -->\n";

/// Each uses only those before it.
const SCRIPTS: &[&str] = &[
    include_str!("page/numbers.js"),
    include_str!("page/dom.js"),
    include_str!("page/address.js"),
    include_str!("page/nests.js"),
    include_str!("page/sums.js"),
    include_str!("page/tables.js"),
    include_str!("page/overview.js"),
    include_str!("page/ranges.js"),
    include_str!("page/chart.js"),
    include_str!("page/launch.js"),
    include_str!("page/launches.js"),
    include_str!("page/streams.js"),
    include_str!("page/places.js"),
    include_str!("page/findings.js"),
    include_str!("page/runs.js"),
    include_str!("page/memory.js"),
    include_str!("page/stalls.js"),
    include_str!("page/listing.js"),
    include_str!("page/times.js"),
    include_str!("page/roofline.js"),
    include_str!("page/kernel.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Page<'a> {
    units: Vec<&'static str>,
    gaps: Vec<String>,
    nests: &'a Nests,
    stacks: &'a Nests,
    /// The name of the table in which each kernel has its opcodes.
    opcodes: &'static str,
    programs: Vec<Program<'a>>,
    sources: BTreeMap<String, sources::Excerpt>,
}

/// Writes JSON that cannot end its element early: outside its strings it has no `<`, and within them it needs none.
struct InScript;

impl serde_json::ser::Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        out.write_all(fragment.replace('<', "\\u003c").as_bytes())
    }
}

/// Writes one page that needs no other file, and returns what is missing from the results.
///
/// It holds the lines around those that the results name, from source files that are looked for in
/// `source_folders` and then where they were compiled.
pub fn write_html(
    out: &mut impl Write,
    selection: &Selection,
    source_folders: &[PathBuf],
) -> Result<Vec<Gap>, Error> {
    let (mut launches, mut stacks) = (BTreeMap::<_, Launches>::new(), Stacks::default());
    let mut totals = selection.totals(By::Rank, |process, activity, sums, nests| {
        let (own, mut nest) = (launches.entry(process).or_default(), |it| nests.insert(selection.ranges(it)));
        match activity {
            Activity::Launch(launch) => own.add_launch(&launch, sums, nest(launch.caller), &mut stacks),
            Activity::Transfer(transfer, by) => own.add_transfer(transfer, by, nest(by), &mut stacks),
        }
    })?;
    for process in &totals.processes {
        launches.entry(process.sources[0]).or_default().close(process);
    }
    totals.processes = ranks::merge(totals.processes)?;
    let page = Page {
        units: opcodes::UNITS.map(|unit| unit.0).into(),
        gaps: totals.gaps.iter().map(ToString::to_string).collect(),
        nests: &totals.shared.nests,
        stacks: &stacks.tree,
        opcodes: by_range::OPCODES,
        programs: program::all(&totals, &launches),
        sources: sources::named_in(&totals, source_folders),
    };
    write!(out, "{HTML_START}{}", include_str!("page/head.html"))?;
    writeln!(out, "<style>\n{}</style>", include_str!("page/style.css"))?;
    writeln!(out, "<body><noscript>This report needs JavaScript.</noscript>")?;
    write!(out, "<script id=\"data\" type=\"application/json\">")?;
    page.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, InScript))
        .map_err(io::Error::from)?;
    writeln!(out, "</script>")?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>", SCRIPTS.join("\n"))?;
    out.flush()?;
    Ok(totals.gaps)
}
