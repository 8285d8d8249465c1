//! The pieces into which a caching allocator divides the memory that it has from the driver.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

/// A piece of an [`Allocation`](crate::Allocation) that an allocator has given out: the storage of a PyTorch tensor, a
/// CuPy array, or a region that was registered through NVTX.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tensor {
    /// The address of its first byte.
    pub address: u64,
    /// Its size, as the program asked for it.
    pub bytes: u64,
    /// How many bytes the allocator has added by rounding that up.
    pub padding: u64,
    /// Where it was allocated.
    pub made: Moment,
    /// Where it was freed, if that was before the launch.
    pub freed: Option<Moment>,
    /// Whether one of PyTorch's own operators has both allocated it and made the launch.
    pub is_operators_own: bool,
}

impl Tensor {
    #[doc(hidden)]
    pub fn new(range: Range<u64>, padding: u64, made: Moment) -> Self {
        Self {
            address: range.start,
            bytes: range.end - range.start,
            padding,
            made,
            freed: None,
            is_operators_own: false,
        }
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }
}

/// A point in the host program.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Moment {
    /// The [number](crate::Launch::number) of the first launch after it.
    pub next_launch: u64,
    #[doc(hidden)]
    pub line: Line,
}

impl Moment {
    #[doc(hidden)]
    pub fn new(next_launch: u64, line: Line) -> Self {
        Self { next_launch, line }
    }

    /// The line of the user's Python code, as `function (file:line)`. Within a PyTorch operator it is known once that
    /// has ended.
    pub fn line(&self) -> Option<&str> {
        self.line.get().flatten()
    }
}

/// A line of the user's Python code, if there is one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Option<Arc<str>>", into = "Option<Arc<str>>")]
#[doc(hidden)]
pub enum Line {
    Known(Option<Arc<str>>),
    /// It is read when the operator ends.
    Later(Arc<OnceLock<Option<Arc<str>>>>),
}

impl Line {
    /// `None` until it is known.
    pub fn get(&self) -> Option<Option<&str>> {
        match self {
            Self::Known(line) => Some(line.as_deref()),
            Self::Later(line) => line.get().map(Option::as_deref),
        }
    }
}

impl From<Option<Arc<str>>> for Line {
    fn from(line: Option<Arc<str>>) -> Self {
        Self::Known(line)
    }
}

impl From<Line> for Option<Arc<str>> {
    fn from(line: Line) -> Self {
        line.get().flatten().map(Into::into)
    }
}
