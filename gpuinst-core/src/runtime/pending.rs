//! Launches whose results are awaited.

use super::pool::Loan;
use crate::Launch;

/// Counters that are on their way.
pub struct Pending {
    /// Where they are, until they are collected.
    pub loan: Loan,
    pub launches: Launches,
}

pub enum Launches {
    One(Launch),
    /// A graph replay: each launch with the first of its cells and its node's memory, and the memory of
    /// all the graph's nodes.
    Replay(
        Vec<(Launch, usize, Loan)>,
        #[expect(dead_code, reason = "in use until the replay ends")] Vec<Loan>,
    ),
}

impl Launches {
    /// One for each launch, and one for a replay whose counters are only to be dropped.
    pub fn weight(&self) -> usize {
        self.count().max(1)
    }

    pub fn count(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Replay(launches, _) => launches.len(),
        }
    }
}

impl Pending {
    /// Each launch, with the first of its cells and the memory that it wrote to.
    pub fn results(&self) -> impl Iterator<Item = (&Launch, usize, &Loan)> + Clone {
        let (one, many) = match &self.launches {
            Launches::One(launch) => (Some((launch, 0, &self.loan)), &[][..]),
            Launches::Replay(launches, _) => (None, &launches[..]),
        };
        one.into_iter().chain(many.iter().map(|(launch, first, home)| (launch, *first, home)))
    }
}
