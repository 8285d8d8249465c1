//! Memory that the program never frees.

use std::str::FromStr;

use gpuinst_core::AllocationKind::{Managed, Mapped, Pinned, Pitched, Plain, Pool};
use gpuinst_core::{Allocation, Finding, plural};

use crate::history::Known;

const LISTED: usize = 5;

/// Makes the finding for leaks, or is `None` with `leaks=off`.
#[derive(Default)]
pub struct Leaks(Option<fn(&'static str) -> Finding>);

impl FromStr for Leaks {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "error" => Ok(Self(Some(Finding::error))),
            "warning" => Ok(Self(Some(Finding::warning))),
            "off" => Ok(Self(None)),
            _ => Err("it must be error, warning or off"),
        }
    }
}

impl Leaks {
    pub fn finding(&self, unfreed: &[Allocation]) -> Option<Finding> {
        let needs_free = |it: &&Allocation| {
            !it.is_frameworks && matches!(it.kind, Plain | Pitched | Managed | Pool | Mapped | Pinned)
        };
        let mut leaked: Vec<Known> = unfreed.iter().filter(needs_free).map(Known::from).collect();
        let finding = self.0.filter(|_| !leaked.is_empty())?;
        leaked.sort_by_key(|it| (std::cmp::Reverse(it.bytes), it.number));
        let bytes = plural(leaked.iter().map(|it| it.bytes).sum(), "byte", "bytes");
        let all = format!("{bytes} in {}", plural(leaked.len() as u64, "allocation", "allocations"));
        let largest = leaked.iter().take(LISTED).map(|it| format!("{it}, made before launch {}", it.made));
        Some(largest.fold(finding("leak").about(all), Finding::detail))
    }
}
