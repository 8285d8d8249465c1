//! A run's launches, copies and memsets as lists of small numbers, which keep the page of a million launches small.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::launches::{Entry, Kind, Launches, Measure, Subject};
use crate::print::shape;
use crate::report::nests::Nest;
use crate::report::ordered::{Map, Set};

pub struct Sequence<'a> {
    measure: Measure,
    /// Those of all ranks, each with the index of its kernel in the program.
    kinds: Vec<(usize, &'a Kind)>,
    /// The first rank, whose kinds come first.
    first: &'a Launches,
    /// The other ranks: for a kind and a nest, the launches and their time.
    others: Map<(usize, Nest), [u64; 2]>,
    /// The launches of the other ranks that findings name: the number, the kind and the nest.
    named: Vec<(u64, usize, Nest)>,
}

impl<'a> Sequence<'a> {
    pub fn of(
        ranks: &[&'a Launches],
        measure: Measure,
        mut index_of: impl FnMut(&'a Launches, Subject) -> usize,
    ) -> Self {
        let (mut kinds, mut others, mut named) = (Set::default(), Map::<_, [u64; 2]>::default(), Vec::new());
        for (position, rank) in ranks.iter().enumerate() {
            // Ranks mostly have the same kinds.
            let own = rank.kinds.iter().map(|kind| kinds.insert_full((index_of(rank, kind.subject), kind)).0);
            let own = Vec::from_iter(own);
            if position == 0 {
                continue;
            }
            for (index, entry) in (0..).zip(&rank.entries) {
                let [launches, time] = others.entry((own[entry.kind as usize], entry.nest)).or_default();
                *launches += 1;
                *time = time.saturating_add(rank.time(index).map_or(0, |[_, duration]| duration));
            }
            named.extend(rank.named.iter().map(|it| (it.number, own[it.kind as usize], it.nest)));
        }
        Self { measure, kinds: kinds.into_iter().collect(), first: ranks[0], others, named }
    }

    fn kind_row(&self, &(kernel, kind): &(usize, &'a Kind)) -> impl Serialize {
        let Kind { shape: [grid, block], work, units, frames: [stack, line], lane: [device, stream], .. } =
            kind;
        let work = if self.measure == Measure::Launches { 1 } else { *work };
        let units = &units[..if self.measure == Measure::Opcodes { units.len() } else { 0 }];
        (kernel, shape(*grid), shape(*block), work, units, stack, line, device, stream)
    }
}

/// Is written as a list, without being collected first.
struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Each number as its difference from the one before, and the first from `origin`.
fn steps(numbers: impl Iterator<Item = u64> + Clone, origin: u64) -> impl Serialize {
    List(
        numbers.scan(origin, |last, next| Some(i128::from(next) - i128::from(std::mem::replace(last, next)))),
    )
}

/// `numbers`, `order` (the kinds), `nests`, `starts` and `durations` have the first rank's entries in their order. The
/// starts count from the first, since JavaScript would round those since 1970. So do the starts and ends of `pauses`.
impl Serialize for Sequence<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Launches { order, entries, pauses, .. } = self.first;
        let entries = order.iter().map(|&index| -> Entry { entries[index as usize] });
        let times = order.iter().map_while(|&index| self.first.time(index));
        let starts = times.clone().map(|[start, _]| start);
        let origin = starts.clone().next().unwrap_or(0);
        let pauses = pauses.iter().map(|&[start, duration]| {
            [start, start.saturating_add(duration)].map(|time| time.saturating_sub(origin))
        });
        let others = self.others.iter().map(|((kind, nest), [launches, time])| (kind, nest, launches, time));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kinds", &List(self.kinds.iter().map(|kind| self.kind_row(kind))))?;
        map.serialize_entry("numbers", &steps(entries.clone().map(|entry| entry.number), 0))?;
        map.serialize_entry("order", &List(entries.clone().map(|entry| entry.kind)))?;
        map.serialize_entry("nests", &List(entries.map(|entry| entry.nest)))?;
        map.serialize_entry("starts", &steps(starts, origin))?;
        map.serialize_entry("pauses", &List(pauses))?;
        map.serialize_entry("durations", &List(times.map(|[_, duration]| duration)))?;
        map.serialize_entry("others", &List(others))?;
        map.serialize_entry("named", &self.named)?;
        map.end()
    }
}
