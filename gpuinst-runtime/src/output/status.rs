//! How each process that has loaded the tool tells `gpuinst run` how it is doing: by files in a folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use gpuinst_results::Account;
use gpuinst_results::print::{Grouped, plural};
use serde::{Deserialize, Serialize};

/// Names the folder.
pub const STATUS_VARIABLE: &str = "GPUINST_RUN_STATUS";

/// A file in the folder that says something by being there.
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    /// The exit status depends on what was checked, so a process must never seem further along than it is.
    Gate,
    /// A tool has found an error.
    Findings,
    /// `gpuinst verify` has found a launch to differ.
    Differences,
}

impl Flag {
    fn path(self, folder: &Path) -> PathBuf {
        folder.join(["gate", "findings", "differences"][self as usize])
    }

    /// Sets it in `folder`.
    pub fn set(self, folder: &Path) -> io::Result<()> {
        fs::File::create(self.path(folder)).map(drop)
    }

    /// Whether it is set for any of the tools that use `folder`.
    pub fn is_set(self, folder: &Path) -> bool {
        tool_folders(folder).any(|folder| self.path(&folder).exists())
    }
}

/// What keeps a process from passing a gate, whatever its launches gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("the tool did not start")]
    NotStarted,
    /// The tool failed later.
    #[error("the tool was switched off")]
    ToolOff,
    #[error("a kernel died with {0}")]
    Fault(String),
    /// The process's status could not be written, or cannot be read.
    #[error("a process could not say what it had checked")]
    NoStatus,
}

/// How much of a process a tool has checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The launches that have a result. Under `verify`, those that were compared.
    pub checked: u64,
    /// Those that were selected and are not among them.
    pub unchecked: u64,
    /// Those that the user's filters or the tool left out.
    pub unselected: u64,
    /// Those that ran some code which was not seen.
    pub partial: u64,
    /// Graphs that launch kernels which are not seen: from conditional nodes, or from the device.
    pub unseen_graphs: u64,
    /// What else went wrong.
    pub failures: Vec<Failure>,
}

impl Coverage {
    /// Adds that of another process.
    pub fn add(&mut self, other: &Self) {
        self.checked += other.checked;
        self.unchecked += other.unchecked;
        self.unselected += other.unselected;
        self.partial += other.partial;
        self.unseen_graphs += other.unseen_graphs;
        for failure in &other.failures {
            if !self.failures.contains(failure) {
                self.failures.push(failure.clone());
            }
        }
    }

    /// Why "no error" would not be an all clear. Empty if it would.
    pub fn gaps(&self) -> Vec<String> {
        let gaps = self.omissions();
        if self.checked == 0 && gaps.is_empty() { vec!["no launch was checked".into()] } else { gaps }
    }

    /// What has gone wrong, or has been left out.
    pub fn omissions(&self) -> Vec<String> {
        let mut gaps = Vec::from_iter(self.failures.iter().map(Failure::to_string));
        if self.unchecked > 0 {
            let launches = plural(self.unchecked, "selected launch was", "selected launches were");
            gaps.push(format!("{launches} not checked"));
        }
        if self.unseen_graphs > 0 {
            gaps.push("the kernels that a graph launches from the device were not checked".into());
        }
        gaps
    }
}

/// The end of a sentence that says what a tool has found.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {}", plural(self.checked, "launch", "launches"))?;
        let counts = [(self.unselected, "not selected"), (self.partial, "checked only in part")];
        let counts =
            counts.iter().filter(|it| it.0 > 0).map(|&(count, what)| format!("{} {what}", Grouped(count)));
        self.gaps().into_iter().chain(counts).try_for_each(|text| write!(f, "; {text}"))
    }
}

/// How a process is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Its account so far, until it has printed that itself.
    pub running: Option<Account>,
    /// What it has checked so far.
    pub coverage: Coverage,
}

impl Status {
    /// That of a process which has nothing else to say.
    pub fn failed(failure: Failure) -> Self {
        Self { running: None, coverage: Coverage { failures: vec![failure], ..Coverage::default() } }
    }

    /// The folder is gone if the process has outlived `gpuinst run`, and then nobody asks.
    pub fn leave(&self, folder: &Path) {
        let file = folder.join(std::process::id().to_string());
        let partial = file.with_extension("new");
        let bytes = serde_json::to_vec(self).unwrap_or_default();
        let written = gpuinst_os::without_write_signals(|| fs::write(&partial, bytes));
        // An empty file fits on a full disk, and cannot be taken for an earlier all clear.
        drop(written.and_then(|()| fs::rename(partial, &file)).or_else(|_| fs::write(&file, "")));
    }

    /// For each tool that uses `folder`, what each process has left there, by process id.
    pub fn gather(folder: &Path) -> Vec<Vec<(u32, Self)>> {
        let read = |file: fs::DirEntry| {
            let process = file.file_name().to_str()?.parse().ok()?;
            let status = fs::read(file.path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            Some((process, status.unwrap_or(Self::failed(Failure::NoStatus))))
        };
        let of_tool = |folder| {
            let mut all: Vec<(u32, Self)> =
                fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect();
            all.sort_by_key(|entry| entry.0);
            all
        };
        tool_folders(folder).map(of_tool).collect()
    }
}

/// Makes the folder of a later tool. Of several tools in a process, each but the first uses one within the first's.
pub fn make_later_tools_folder(folder: &Path, index: usize) -> PathBuf {
    let (later, is_gate) = (later_tools_folder(folder, index), Flag::Gate.is_set(folder));
    // Another process may have made it.
    drop(fs::create_dir(&later));
    drop(is_gate.then(|| Flag::Gate.set(&later)));
    later
}

fn later_tools_folder(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("tool-{index}"))
}

fn tool_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let later = (0..).map(|index| later_tools_folder(folder, index)).take_while(|later| later.is_dir());
    [folder.into()].into_iter().chain(later)
}
