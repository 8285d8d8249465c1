//! How long a GPU was busy: the length of the union of the intervals in which it ran something.

use std::collections::BTreeMap;

use crate::{Pause, Time};

/// How many separate intervals are kept. Results are roughly in order of time, so older ones are only summed.
const WINDOW: usize = 1 << 17;
/// After a pause the host has no launches queued, and the GPU waits about this long in all until it has caught up.
const RESUMING_NS: u64 = 400_000;

/// When the GPUs of one process ran something, and when the program was paused for counting.
#[derive(Default)]
pub struct Intervals {
    /// By ordinal.
    pub devices: BTreeMap<u32, Busy>,
    /// From the first pause on: the work of all GPUs, alone and together with the pauses.
    since_pause: Option<[Busy; 2]>,
    pauses: u64,
}

impl Intervals {
    pub fn add(&mut self, device: u32, time: Time, pause: Option<Pause>) {
        if let Some(Pause { start_ns, duration_ns }) = pause {
            let [_, with_pauses] = self.since_pause.get_or_insert_with(|| {
                // Earlier work may reach into the pause.
                let (mut earlier, end) = (Busy::default(), start_ns);
                let running = self.devices.values().flat_map(|it| &it.recent).filter(|it| *it.1 > end);
                running.for_each(|(&start, &end)| earlier.add_span(start, end));
                [earlier.clone(), earlier]
            });
            with_pauses.add_span(start_ns, start_ns.saturating_add(duration_ns));
            self.pauses += 1;
        }
        self.devices.entry(device).or_default().add(time);
        self.since_pause.iter_mut().flatten().for_each(|busy| busy.add(time));
    }

    /// How long the GPUs were idle during pauses.
    pub fn paused_ns(&self) -> u64 {
        self.since_pause
            .as_ref()
            .map_or(0, |[work, all]| all.nanoseconds().saturating_sub(work.nanoseconds()))
    }

    /// From the first start to the last end, without that.
    pub fn wall_ns(&self) -> u64 {
        let ends = || self.devices.values().chain(self.since_pause.iter().flatten()).flat_map(Busy::span);
        (ends().max().unwrap_or(0) - ends().min().unwrap_or(0)).saturating_sub(self.paused_ns())
    }

    /// Whether the pauses may explain so much idle time of a GPU that it is over 5 % of the wall time.
    pub fn is_lower_bound(&self, busy: &Busy) -> bool {
        let idle = self.wall_ns().saturating_sub(busy.nanoseconds());
        idle.min(self.pauses.saturating_mul(RESUMING_NS)) > self.wall_ns() / 20
    }
}

#[derive(Clone, Default)]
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
        self.add_span(time.start_ns, time.start_ns.saturating_add(time.duration_ns));
    }

    fn add_span(&mut self, mut start: u64, mut end: u64) {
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
    fn the_wall_time_leaves_out_what_is_idle_in_a_pause() {
        let mut intervals = Intervals::default();
        // The pause from 15 to 100 holds the end of the first launch, and all of the second.
        for (start_ns, pause) in
            [(10, None), (50, Some(Pause { start_ns: 15, duration_ns: 85 })), (103, None)]
        {
            intervals.add(0, Time { start_ns, duration_ns: 10, stream: 0 }, pause);
        }
        assert_eq!((intervals.wall_ns(), intervals.paused_ns()), (33, 70));
    }

    #[test]
    fn frequent_pauses_make_the_busy_share_a_lower_bound() {
        // A thousand launches of 10 µs, one every 100 µs.
        let is_lower_bound = |pause_every: u64| {
            let mut intervals = Intervals::default();
            for (index, start_ns) in (0..1000).map(|index| (index, index * 100_000)) {
                let pause = (index % pause_every == 0).then_some(Pause { start_ns, duration_ns: 20_000 });
                intervals.add(0, Time { start_ns, duration_ns: 10_000, stream: 0 }, pause);
            }
            intervals.is_lower_bound(&intervals.devices[&0])
        };
        assert_eq!([2, 50, 200].map(is_lower_bound), [true, true, false]);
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
