//! The tensors by address: the live ones, and the freed ones whose memory has not been given out again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use gpuinst_api::{Moment, Tensor};

pub struct Entry {
    pub live: Arc<Tensor>,
    pub freed: OnceLock<Arc<Tensor>>,
    /// The number of the capture during which it was made.
    pub capture: Option<u64>,
    /// The built-in operator of PyTorch that has made it.
    operator: Weak<()>,
}

impl Entry {
    pub fn now(&self) -> Arc<Tensor> {
        match self.freed.get() {
            None if self.operator.strong_count() > 0 => {
                let mut own = Tensor::clone(&self.live);
                own.is_operators_own = true;
                own.into()
            }
            freed => freed.unwrap_or(&self.live).clone(),
        }
    }
}

#[derive(Default)]
pub struct Table {
    entries: BTreeMap<u64, Arc<Entry>>,
    /// The addresses of the tensors that were made outside a capture and that captured launches point to.
    captured: BTreeSet<u64>,
    /// Goes up when a tensor is made or freed at one of those, or is made in a capture.
    pub version: u64,
}

impl Table {
    pub fn add(&mut self, tensor: Tensor, capture: Option<u64>, operator: Weak<()>) {
        self.forget(tensor.range());
        self.version += u64::from(capture.is_some() || self.captured.contains(&tensor.address));
        self.entries.insert(
            tensor.address,
            Entry { live: tensor.into(), freed: OnceLock::new(), capture, operator }.into(),
        );
    }

    /// Frees all that start in `range`.
    pub fn free(&mut self, range: Range<u64>, moment: &Moment) {
        self.version += u64::from(self.captured.range(range.clone()).next().is_some());
        for entry in self.entries.range(range).map(|it| it.1) {
            let mut freed = Tensor::clone(&entry.live);
            freed.freed = Some(moment.clone());
            entry.freed.get_or_init(|| freed.into());
        }
    }

    /// A captured launch points to `entry`.
    pub fn note_captured(&mut self, entry: &Entry) {
        self.captured.extend(entry.capture.is_none().then_some(entry.live.address));
    }

    /// No pointer outside this leads to a tensor.
    pub fn extent(&self) -> Range<u64> {
        let ends = self.entries.first_key_value().zip(self.entries.last_key_value());
        ends.map_or(0..0, |(first, last)| *first.0..last.1.live.range().end + 1)
    }

    /// Something else has these addresses now.
    pub fn forget(&mut self, range: Range<u64>) {
        while let Some((&address, _)) =
            self.entries.range(..range.end).next_back().filter(|it| it.1.live.range().end > range.start)
        {
            self.entries.remove(&address);
        }
    }

    /// The tensor that `pointer` leads into, and the one that ends there.
    pub fn around(&self, pointer: u64) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries
            .range(..=pointer)
            .rev()
            .map(|it| it.1)
            .take_while(move |it| pointer <= it.live.range().end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_is_its_operators_own_until_that_ends() {
        let (mut table, operator) = (Table::default(), Arc::new(()));
        table.add(Tensor::new(0..8, 0, Moment::new(0, None.into())), None, Arc::downgrade(&operator));
        let is_own = || table.around(0).all(|it| it.now().is_operators_own);
        assert!(is_own());
        drop(operator);
        assert!(!is_own());
    }

    #[test]
    fn only_what_happens_at_the_address_of_a_captured_tensor_changes_the_version() {
        let (mut table, moment) = (Table::default(), Moment::new(0, None.into()));
        let add =
            |table: &mut Table, range| table.add(Tensor::new(range, 0, moment.clone()), None, Weak::new());
        [0..8, 512..520].into_iter().for_each(|range| add(&mut table, range));
        let captured = table.around(512).next().unwrap().clone();
        table.note_captured(&captured);
        for (address, version) in [(0, 0), (512, 2), (0, 2), (512, 4)] {
            table.free(address..address + 1, &moment);
            add(&mut table, address..address + 8);
            assert_eq!(table.version, version);
        }
    }

    #[test]
    fn a_freed_tensor_is_known_until_any_of_its_memory_is_given_out_again() {
        let (mut table, moment) = (Table::default(), Moment::new(0, None.into()));
        let add =
            |table: &mut Table, range| table.add(Tensor::new(range, 0, moment.clone()), None, Weak::new());
        let around = |table: &Table, pointer| {
            Vec::from_iter(table.around(pointer).map(|it| (it.live.address, it.now().freed.is_some())))
        };
        [512..1024, 1024..2000].into_iter().for_each(|range| add(&mut table, range));
        table.free(1024..1025, &moment);
        assert_eq!(around(&table, 1024), [(1024, true), (512, false)]);
        assert_eq!([511, 2000, 2001].map(|pointer| around(&table, pointer).len()), [0, 1, 0]);
        add(&mut table, 1536..1600);
        assert_eq!([1024, 1599].map(|pointer| around(&table, pointer)), [[(512, false)], [(1536, false)]]);
    }
}
