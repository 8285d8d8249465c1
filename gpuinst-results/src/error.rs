//! Why results could not be stored or read.

use std::io;
use std::path::{Path, PathBuf};

/// Why results could not be stored or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} holds no gpuinst results; `gpuinst run --out DIR` stores them", .0.display())]
    NoResults(PathBuf),
    #[error("{} is not a file of gpuinst results", .0.display())]
    Foreign(PathBuf),
    #[error("{} ends before its header, so it holds no results", .0.display())]
    Empty(PathBuf),
    #[error("{} has format version {version}, which needs a newer gpuinst", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("{} is damaged at line {line}: {problem}", path.display())]
    Damaged { path: PathBuf, line: u64, problem: String },
    #[error("{} holds results but no trace; a tracing tool such as mem_trace stores one", .0.display())]
    NoTrace(PathBuf),
    #[error("{} is not a gpuinst trace", .0.display())]
    ForeignTrace(PathBuf),
    #[error("{} is damaged at byte {offset}: {problem}", path.display())]
    DamagedTrace { path: PathBuf, offset: u64, problem: String },
    #[error("{} is not a gpuinst dump; `gpuinst run kernel_dump` stores one", .0.display())]
    ForeignDump(PathBuf),
    #[error("{} is damaged: {problem}", path.display())]
    DamagedDump { path: PathBuf, problem: String },
    #[error("{0}")]
    Report(String),
    #[error("cannot write the report: {0}")]
    Output(io::Error),
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Output(cause)
    }
}

impl Error {
    pub(crate) fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Read { path: path.into(), cause }
    }

    pub(crate) fn write(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write { path: path.into(), cause }
    }
}
