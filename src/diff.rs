//! `gpuinst diff`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gpuinst_results::report::{Diff, Inputs, Limit};

use crate::report::Filter;

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if --fail-above fails, and 2 if the runs cannot be compared.")]
pub struct Arguments {
    /// The results of the earlier run
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The results of the later run
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Fail if a kernel's instructions or time rose by more than this, or it ran in only one of the runs, unless it
    /// got faster. MEASURE=PERCENT is a limit on just time, instructions, flops, spills, bytes, sectors, conflicts or copied
    #[arg(long, value_name = "[MEASURE=]PERCENT", value_delimiter = ',', allow_hyphen_values = true)]
    fail_above: Vec<Limit>,
    #[command(flatten)]
    filter: Filter,
    /// The output format
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn diff(arguments: &Arguments) -> Result<ExitCode> {
    let open = |path| Inputs::open(std::slice::from_ref(path)).map(|inputs| inputs.processes);
    let (before, after) = (open(&arguments.before)?, open(&arguments.after)?);
    let [before, after] = [&before, &after].map(|processes| arguments.filter.select(processes));
    let diff = Diff::between(&before, &after, &arguments.fail_above)?;
    match print(&diff, arguments.format) {
        // `gpuinst diff A B --fail-above 1 | head` must still give the verdict.
        Err(error) if crate::is_closed_pipe(&error) => {}
        outcome => outcome?,
    }
    [diff.doubts(), diff.warnings(), diff.failures()].concat().iter().for_each(|line| crate::say(line));
    ensure!(
        arguments.fail_above.is_empty() || diff.doubts().is_empty(),
        "the runs may not cover the same work, so --fail-above cannot judge them"
    );
    Ok(if diff.failures().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(diff: &Diff, format: Format) -> Result<()> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match format {
        Format::Text => diff.write_text(out)?,
        Format::Json => diff.write_json(out)?,
    }
    Ok(out.flush()?)
}
