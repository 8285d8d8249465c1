//! The launches of one kernel that have the same shape and arguments, and what is known of their counts.

use std::sync::Arc;
use std::time::Duration;

use gpuinst_results::{Cell, Table};
use gpuinst_sass::Steering;
use rustc_hash::FxHashMap;

use crate::kernel::Counted;
use crate::reason::Reason;

/// Counts agree if no number differs by more than this share of its table's sum.
const TOLERANCE: f64 = 0.01;
/// So many of its first launches are counted if data steers its loops.
const WATCHED: u64 = 12;

#[derive(Debug, thiserror::Error)]
pub enum Uncounted {
    #[error("its counts vary from launch to launch, and counting more would take too long")]
    Varies,
    #[error("its kernel has had too many different shapes or arguments to count each")]
    TooMany,
}

#[derive(Default)]
pub struct Variant {
    first: Option<Arc<[Table]>>,
    steering: Steering,
    varies: bool,
    failure: Option<Reason>,
    launches: u64,
    attempts: u64,
    /// The launches that it had at the last attempt, and what that took.
    last_attempt: u64,
    pub cost: Duration,
}

/// Why a launch should be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It has no counts, or they have yet to be confirmed.
    First,
    /// Its counts have varied, or are likely to.
    MayVary,
    /// They have not been checked for long.
    Check,
}

pub fn agree(ours: &[Table], theirs: &[Table]) -> bool {
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(ours, theirs)| {
            let (mut differences, mut sum) = (FxHashMap::<(&[Cell], usize), f64>::default(), 0.0);
            for (table, sign) in [(ours, 1.0), (theirs, -1.0)] {
                for (keys, values) in table.rows.iter().map(|row| row.split_at(table.keys.len())) {
                    for (column, value) in values.iter().filter_map(Cell::number).enumerate() {
                        *differences.entry((keys, column)).or_default() += sign * value as f64;
                        sum += value as f64 / 2.0;
                    }
                }
            }
            ours.name == theirs.name && differences.values().all(|it| it.abs() <= TOLERANCE * sum)
        })
}

impl Variant {
    /// It is taken to be steered at least so far.
    pub fn new(steering: Steering) -> Self {
        Self { steering, ..Self::default() }
    }

    /// Notes so many more `launches`.
    pub fn need(&mut self, launches: u64) -> Option<Need> {
        self.launches += launches;
        let is_settled = self.has_counts() && self.steering == Steering::Nothing;
        if self.attempts < 2 && !is_settled {
            Some(Need::First)
        } else if self.failure.is_none()
            && (self.varies || self.steering == Steering::Loops && self.attempts < WATCHED)
        {
            Some(Need::MayVary)
        } else {
            (self.launches >= 4 * self.last_attempt).then_some(Need::Check)
        }
    }

    pub fn attempt(&mut self) {
        self.launches = self.launches.max(1);
        (self.attempts, self.last_attempt) = (self.attempts + 1, self.launches);
    }

    pub fn has_counts(&self) -> bool {
        self.first.is_some()
    }

    /// False if the counts differ from its first.
    pub fn record(&mut self, counted: &Result<Counted, Reason>, cost: Duration) -> bool {
        (self.failure, self.cost) = (counted.as_ref().err().cloned(), cost);
        let Ok(Counted { tables, steering, .. }) = counted else { return true };
        let agrees = agree(self.first.get_or_insert_with(|| tables.clone()), tables);
        (self.varies, self.steering) = (self.varies || !agrees, self.steering.max(*steering));
        agrees
    }

    /// What a launch gets that was not counted itself.
    pub fn carried(&self) -> Result<Arc<[Table]>, Reason> {
        match &self.first {
            Some(_) if self.varies => Err(Reason::of(Uncounted::Varies)),
            Some(tables) => Ok(tables.clone()),
            None => Err(self.failure.clone().unwrap_or_else(|| Reason::of(Uncounted::TooMany))),
        }
    }
}
