//! `gpuinst export`. `docs/export.md` describes what it writes.

mod accelsim;
mod columns;
mod nvbit;
mod output;
mod parquet;
mod perfetto;
mod profile;
mod text;
mod times;
mod walk;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gpuinst_core::launcher::{self, Pattern};
use gpuinst_results::report::Inputs;
use gpuinst_results::trace::{self, Trace};
use gpuinst_results::{Error, Process};

use columns::Table;
use perfetto::Document;
use profile::Profile;
use times::{Gathered, Origin, Perfetto, Rows};
use walk::{Selection, Walk};

const RUN_THREAD_TIME: &str = "`gpuinst run thread_time --set trace=true`";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that was given to --out, or one process's folder in it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The output format
    #[arg(long, value_enum)]
    format: Format,
    /// A new file, or for Parquet and Accel-Sim a new folder. Without it, text goes to standard output
    #[arg(long, value_name = "PATH")]
    to: Option<PathBuf>,
    /// Only these launches, numbered from 0; 10..20 excludes 20
    #[arg(long, value_name = "3,10..20", allow_hyphen_values = true)]
    launches: Option<String>,
    /// Only kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Pattern>,
    /// The table to write as CSV or JSON Lines [default: events]
    #[arg(long, value_enum)]
    table: Option<TableName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum TableName {
    Events,
    Launches,
    Uploads,
    Times,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Parquet,
    Csv,
    Jsonl,
    Nvbit,
    Accelsim,
    Perfetto,
}

impl Arguments {
    fn selection(&self) -> Result<Selection> {
        let launches =
            |text| launcher::launches(text).with_context(|| format!("--launches cannot be {text:?}"));
        Ok(Selection {
            launches: self.launches.as_deref().map(launches).transpose()?,
            kernel: self.kernel.clone(),
        })
    }

    /// The GPU's timer at the start of the first selected run, if there is one.
    fn origin(&self) -> Result<Option<u64>> {
        let (traces, mut origin) = (trace::open(&self.folder)?, None);
        ensure!(
            traces.iter().all(|trace| trace.path().is_file()),
            "exporting times needs a file, not a pipe"
        );
        Walk::new(traces, self.selection()?, false)?.through(Origin(&mut origin))?;
        Ok(origin)
    }

    /// Runs `export` on a walk through the traces, and gives all warnings.
    fn with_traces(&self, export: impl FnOnce(Walk) -> Result<Vec<String>>) -> Result<Vec<String>> {
        // A progress bar would mix with the output.
        let shows_progress = self.to.is_some() || !io::stdout().is_terminal();
        let traces = trace::open(&self.folder)?;
        let missing = missing_traces(&self.folder, &traces);
        Ok([missing, export(Walk::new(traces, self.selection()?, shows_progress)?)?].concat())
    }

    /// The timed results, and the runs that `thread_time` has traced.
    fn timeline(&self, out: &mut impl Write) -> Result<Vec<String>> {
        let timed = timed_processes(&self.folder);
        let is_file_of_results = self.folder.is_file() && !timed.is_empty();
        let has_no_trace = is_file_of_results || matches!(trace::open(&self.folder), Err(Error::NoTrace(_)));
        let origin = if has_no_trace { None } else { self.origin()? };
        ensure!(
            origin.is_some() || !timed.is_empty(),
            "nothing was timed; `gpuinst profile --out DIR` stores the times of launches, and {RUN_THREAD_TIME} those of warps"
        );
        let profile = Profile::read(&timed, &self.selection()?)?;
        output::text(out, self.to.as_deref(), |lines| {
            let mut document = Document::new(lines);
            profile.write(&mut document)?;
            let Some(origin) = origin else { return Ok(document.finish().map(|()| profile.warnings)?) };
            let runs = Gathered::new(Perfetto::new(document), origin);
            Ok([profile.warnings, self.with_traces(|walk| walk.through(runs))?].concat())
        })
    }

    fn one_table<S: text::Syntax>(&self, out: &mut impl Write, walk: Walk) -> Result<Vec<String>> {
        let table = match self.table.unwrap_or(TableName::Events) {
            TableName::Events => Table::Events,
            TableName::Launches => Table::Launches,
            TableName::Uploads => Table::Uploads,
            TableName::Times => {
                let origin = self
                    .origin()?
                    .with_context(|| format!("no run was timed; {RUN_THREAD_TIME} stores them"))?;
                let rows = |out: output::Lines<'_>| walk.through(Gathered::new(Rows::<S>::new(out), origin));
                return output::text(out, self.to.as_deref(), rows);
            }
        };
        output::text(out, self.to.as_deref(), |out| walk.through(text::Text::<S>::new(out, table)))
    }
}

pub fn export(out: &mut impl Write, arguments: &Arguments) -> Result<()> {
    let holds_one_table = matches!(arguments.format, Format::Csv | Format::Jsonl);
    ensure!(arguments.table.is_none() || holds_one_table, "--table goes with --format csv or jsonl");
    // A mistake in the options comes before one in the folder.
    arguments.selection()?;
    arguments.launches.as_deref().and_then(launcher::launches_remark).iter().for_each(|it| crate::say(it));
    let to = arguments.to.as_deref();
    let warnings = match arguments.format {
        Format::Perfetto => arguments.timeline(out),
        Format::Parquet => arguments.with_traces(|walk| {
            let to = to.context("--format parquet writes a folder; name it with --to")?;
            output::folder(to, |folder| walk.through(parquet::Parquet::new(folder)?))
        }),
        Format::Accelsim => arguments.with_traces(|walk| {
            let to = to.context("--format accelsim writes a folder; name it with --to")?;
            output::folder(to, |folder| walk.through(accelsim::Accelsim::new(folder)))
        }),
        Format::Csv => arguments.with_traces(|walk| arguments.one_table::<text::Csv>(out, walk)),
        Format::Jsonl => arguments.with_traces(|walk| arguments.one_table::<text::Json>(out, walk)),
        Format::Nvbit => {
            arguments.with_traces(|walk| output::text(out, to, |out| walk.through(nvbit::Nvbit::new(out))))
        }
    }?;
    warnings.iter().for_each(|warning| crate::say(warning));
    Ok(())
}

/// The processes in `folder` whose results are timed. A pipe has none, since it can be read only once.
fn timed_processes(folder: &Path) -> Vec<Process> {
    let found = (folder.is_dir() || folder.is_file()).then(|| gpuinst_results::open(folder).ok()).flatten();
    let is_timed = |process: &Process| process.read().is_ok_and(|reader| reader.header().timed);
    found.into_iter().flatten().filter(is_timed).collect()
}

/// A warning for each process in `folder` that has no trace, though its tool has stored one for another.
fn missing_traces(folder: &Path, traces: &[Trace]) -> Vec<String> {
    // A pipe can be read only once.
    let inputs = folder.is_dir().then(|| Inputs::open(&[folder.into()]).ok()).flatten().unwrap_or_default();
    let names = BTreeSet::from_iter(traces.iter().map(Trace::name));
    let (traced, others): (Vec<_>, Vec<_>) =
        inputs.processes.iter().partition(|it| names.contains(&it.name()));
    let tool = |process: &Process| process.read().ok().map(|reader| reader.header().tool.clone());
    let tools = BTreeSet::from_iter(traced.into_iter().filter_map(tool));
    let missing = others.into_iter().filter(|process| tool(process).is_none_or(|it| tools.contains(&it)));
    missing.map(|process| format!("{}: its folder has no trace.bin", process.name())).collect()
}
