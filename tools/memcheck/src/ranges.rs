//! A set of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each run by its start. No two runs touch.
#[derive(Default)]
pub struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    pub fn contains(&self, address: u64) -> bool {
        self.run(address).is_some()
    }

    /// All that can be reached from `address` without a gap.
    pub fn run(&self, address: u64) -> Option<Range<u64>> {
        self.0.range(..=address).next_back().map(|(&start, &end)| start..end).filter(|run| address < run.end)
    }

    /// Whether any of the addresses is new.
    pub fn insert(&mut self, mut new: Range<u64>) -> bool {
        while let Some((&start, &end)) =
            self.0.range(..=new.end).next_back().filter(|run| *run.1 >= new.start)
        {
            if start <= new.start && new.end <= end {
                return false;
            }
            self.0.remove(&start);
            new = new.start.min(start)..new.end.max(end);
        }
        self.0.insert(new.start, new.end);
        true
    }

    pub fn remove(&mut self, gone: Range<u64>) {
        while let Some((&start, &end)) =
            self.0.range(..gone.end).next_back().filter(|run| *run.1 > gone.start)
        {
            self.0.remove(&start);
            self.0.extend([(start, gone.start), (gone.end, end)].into_iter().filter(|run| run.0 < run.1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_joined_and_split() {
        let mut set = RangeSet::default();
        let are_new = [10..20, 30..40, 12..20, 20..30, 15..35, 5..11].map(|range| set.insert(range));
        assert_eq!(are_new, [true, true, false, true, false, true]);
        assert_eq!([4, 5, 39, 40].map(|address| set.contains(address)), [false, true, true, false]);
        set.remove(10..20);
        assert_eq!([9, 10, 19, 20].map(|address| set.contains(address)), [true, false, false, true]);
    }
}
