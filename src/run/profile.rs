//! `gpuinst profile`: runs the program under the `profile` tool, and then shows where the GPU's time went.

use std::ffi::OsString;
use std::io::{self, BufWriter};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use gpuinst_results::Process;
use gpuinst_results::report::{self, Selection};

use super::{Options, execute, temporary_folder};
use crate::say;

#[derive(clap::Args)]
#[command(after_help = "The profile goes to standard error, and the exit status is the program's.")]
pub struct Arguments {
    /// Show only this table
    #[arg(long, value_enum)]
    by: Option<By>,
    /// How many rows each table has
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Kernel,
    Op,
    Line,
}

pub fn profile(Arguments { by, top, mut options, command }: Arguments) -> Result<ExitCode> {
    let temporary = temporary_folder()?;
    let out = options.out()?.unwrap_or_else(|| temporary.path().into());
    options.out = Some(out.clone());
    options.format.get_or_insert("none".into());
    let earlier = processes_in(&out);
    let ending = execute("profile", &options, &command)?;
    let new = Vec::from_iter(processes_in(&out).into_iter().filter(|process| !earlier.contains(process)));
    // The program has run, so its status stands whatever becomes of the profile.
    show(&new, by, top).unwrap_or_else(|error| say(&format!("{error:#}")));
    drop(temporary);
    Ok(ending.exit())
}

fn processes_in(out: &Path) -> Vec<Process> {
    gpuinst_results::open(out).unwrap_or_default()
}

fn show(processes: &[Process], by: Option<By>, top: Option<NonZeroUsize>) -> Result<()> {
    // The cause has been given.
    if processes.is_empty() {
        return Ok(());
    }
    let by = by.map(|by| match by {
        By::Kernel => report::By::Kernel,
        By::Op => report::By::Op,
        By::Line => report::By::Line,
    });
    let selection = Selection::new(processes).ranked(None, top.map(usize::from));
    let gaps = report::write_profile(&mut BufWriter::new(io::stderr()), &selection, by)?;
    gaps.iter().for_each(|gap| say(&gap.to_string()));
    Ok(())
}
