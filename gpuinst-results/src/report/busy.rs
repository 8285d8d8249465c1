//! How long a GPU was busy: the length of the union of the intervals in which it ran something.

use std::collections::BTreeMap;

use crate::Time;

/// How many separate intervals are kept. Results are roughly in order of time, so older ones are only summed.
const WINDOW: usize = 1 << 17;

#[derive(Default)]
pub struct Busy {
    /// The end of each recent interval, by its start. No two touch.
    recent: BTreeMap<u64, u64>,
    /// The summed length of the older ones, all of which end by `settled`.
    older: u64,
    settled: u64,
    span: Option<[u64; 2]>,
    is_upper_bound: bool,
}

impl Busy {
    pub fn add(&mut self, time: Time) {
        let (mut start, mut end) = (time.start_ns, time.start_ns.saturating_add(time.duration_ns));
        let [first, last] = self.span.get_or_insert([start, end]);
        (*first, *last) = (start.min(*first), end.max(*last));
        if start < self.settled {
            // It is no longer known what this part overlaps.
            self.older = self.older.saturating_add(end.min(self.settled) - start).min(self.settled - *first);
            (start, end, self.is_upper_bound) = (self.settled, end.max(self.settled), true);
        }
        while let Some((&from, &to)) = self.recent.range(..=end).next_back().filter(|it| *it.1 >= start) {
            self.recent.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.recent.insert(start, end);
        if self.recent.len() > WINDOW
            && let Some((from, to)) = self.recent.pop_first()
        {
            (self.older, self.settled) = (self.older + (to - from), to);
        }
    }

    /// The first start and the last end.
    pub fn span(&self) -> [u64; 2] {
        self.span.unwrap_or_default()
    }

    pub fn nanoseconds(&self) -> u64 {
        self.older + self.recent.iter().map(|(start, end)| end - start).sum::<u64>()
    }

    /// Whether an interval came so late that it may have been counted on top of another.
    pub fn is_upper_bound(&self) -> bool {
        self.is_upper_bound
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(intervals: impl IntoIterator<Item = (u64, u64)>) -> (u64, bool) {
        let mut busy = Busy::default();
        for (start_ns, end) in intervals {
            busy.add(Time { start_ns, duration_ns: end - start_ns, stream: 0 });
        }
        (busy.nanoseconds(), busy.is_upper_bound())
    }

    #[test]
    fn overlaps_count_once_in_any_order() {
        // 0..2, 10..45 and 50..60.
        let mut intervals = [(10, 20), (30, 40), (15, 35), (50, 60), (52, 53), (0, 2), (40, 45), (47, 47)];
        for _ in 0..intervals.len() {
            intervals.rotate_left(1);
            assert_eq!([of(intervals), of(intervals.into_iter().rev())], [(47, false); 2]);
        }
    }

    #[test]
    fn only_an_interval_from_before_the_window_makes_it_a_bound() {
        let count = WINDOW as u64 + 100;
        let many = || (0..count).map(|index| (10 * index, 10 * index + 3));
        assert_eq!(of(many().chain([(1002, 1005)])), (3 * count + 2, false));
        assert_eq!(of(many().chain([(2, 5)])), (3 * count + 3, true));
        assert_eq!(of(many().chain([(0, 10 * count)])), (10 * count, true));
    }
}
