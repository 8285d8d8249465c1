//! What the probes of one kernel need from each launch, and where that lies.

use gpuinst_results::trace::Site;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::key::Key;

const CELL_BYTES: usize = 8;
/// No record needs more alignment than this.
pub const BUFFER_ALIGNMENT: usize = 16;

/// The values and buffer lengths that a tool has chosen for one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Choices(Vec<(Key, u64)>);

impl Choices {
    pub fn set(&mut self, key: Key, value: u64) {
        self.0.retain(|choice| choice.0 != key);
        self.0.push((key, value));
    }

    pub fn get(&self, key: Key) -> u64 {
        self.0.iter().find(|choice| choice.0 == key).map_or(0, |choice| choice.1)
    }
}

/// One of the 64-bit words that a launch passes: a value, or the address of a buffer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Word {
    key: Key,
    /// Zero for a value.
    element_bytes: usize,
    least_length: usize,
    /// It is added to a value.
    addend: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Needs {
    words: Vec<Word>,
    /// The index and the first slot of each record, by rising index.
    sums: FxHashMap<Key, Vec<(usize, u32)>>,
    pub sum_slots: u32,
    /// What the events of its trace name by index.
    pub sites: Vec<Site>,
}

impl Needs {
    pub fn word_count(&self) -> usize {
        self.words.len()
    }

    /// The index of the word for a value.
    pub fn value(&mut self, key: Key) -> usize {
        self.value_plus(key, 0)
    }

    /// The index of the word for a value plus `addend`.
    pub fn value_plus(&mut self, key: Key, addend: i64) -> usize {
        self.find_or_add(Word { key, element_bytes: 0, least_length: 0, addend })
    }

    fn find_or_add(&mut self, new: Word) -> usize {
        self.words.iter().position(|word| (word.key, word.addend) == (new.key, new.addend)).unwrap_or_else(
            || {
                self.words.push(new);
                self.words.len() - 1
            },
        )
    }

    /// The index of the word for a buffer, which then has at least `length` elements.
    pub fn buffer(&mut self, key: Key, element_bytes: usize, length: usize) -> usize {
        let index = self.find_or_add(Word { key, element_bytes, least_length: 0, addend: 0 });
        self.words[index].least_length = self.words[index].least_length.max(length);
        index
    }

    /// The first slot of a record of sums.
    pub fn sum(&mut self, key: Key, element_bytes: usize, index: usize) -> u32 {
        let records = self.sums.entry(key).or_default();
        let at = records.binary_search_by_key(&index, |record| record.0).unwrap_or_else(|at| {
            records.insert(at, (index, self.sum_slots));
            self.sum_slots = self.sum_slots.saturating_add((element_bytes / CELL_BYTES) as u32);
            at
        });
        records[at].1
    }

    /// Has the record `index` start at `slot` too. Gives false if it lies elsewhere already.
    pub fn share(&mut self, key: Key, index: usize, slot: u32) -> bool {
        let records = self.sums.entry(key).or_default();
        let at = records.binary_search_by_key(&index, |record| record.0).unwrap_or_else(|at| {
            records.insert(at, (index, slot));
            at
        });
        records[at].1 == slot
    }

    pub fn records(&self, key: Key) -> &[(usize, u32)] {
        self.sums.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Each word, with the offset and the size in bytes of its buffer among the launch's buffers.
    fn extents(&self, choices: &Choices) -> impl Iterator<Item = (&Word, usize, usize)> {
        self.words.iter().scan(0_usize, |end, word| {
            let length = word.least_length.max(choices.get(word.key) as usize);
            let (start, bytes) = (*end, length.saturating_mul(word.element_bytes));
            *end = end.saturating_add(bytes).checked_next_multiple_of(BUFFER_ALIGNMENT).unwrap_or(usize::MAX);
            Some((word, start, bytes))
        })
    }

    /// The 64-bit cells that all the buffers of a launch take.
    pub fn cells(&self, choices: &Choices) -> usize {
        let end = self.extents(choices).map(|(_, start, bytes)| start.saturating_add(bytes)).max();
        end.unwrap_or(0).div_ceil(CELL_BYTES)
    }

    /// The choices of a launch whose buffers share so many `cells` evenly, and whose values are zero.
    pub fn filling(&self, cells: usize) -> Choices {
        let buffers = || self.words.iter().filter(|word| word.element_bytes > 0);
        let bytes = cells * CELL_BYTES / buffers().count().max(1);
        Choices(buffers().map(|word| (word.key, (bytes / word.element_bytes) as u64)).collect())
    }

    /// The words of a launch whose buffers start at `address`.
    pub fn words(&self, choices: &Choices, address: u64) -> Vec<u64> {
        self.relative_words(choices)
            .map(|(word, is_offset)| if is_offset { address + word } else { word })
            .collect()
    }

    /// The same wherever they start, each with whether it is an offset from there.
    pub fn relative_words(&self, choices: &Choices) -> impl Iterator<Item = (u64, bool)> {
        self.extents(choices).map(|(word, start, _)| match word.element_bytes {
            0 => (choices.get(word.key).wrapping_add_signed(word.addend), false),
            _ => (start as u64, true),
        })
    }

    /// Where a buffer starts among them all.
    pub fn offset(&self, choices: &Choices, key: Key) -> Option<usize> {
        self.extents(choices).find(|(word, ..)| word.key == key).map(|(_, start, _)| start)
    }

    /// The bytes of one buffer, from the `cells` of them all.
    pub fn bytes<'a>(&self, choices: &Choices, key: Key, cells: &'a [u64]) -> &'a [u8] {
        let extent = self.extents(choices).find(|(word, ..)| word.key == key);
        extent.map_or(&[], |(_, start, bytes)| &bytemuck::cast_slice(cells)[start..start + bytes])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_a_word_for_each_addend() {
        let (mut needs, key, mut choices) = (Needs::default(), Key::new(), Choices::default());
        assert_eq!([-4, 0, -4, 8].map(|addend| needs.value_plus(key, addend)), [0, 1, 0, 2]);
        assert_eq!(needs.words(&choices, 0), [-4_i64 as u64, 0, 8]);
        choices.set(key, 100);
        assert_eq!((needs.value(key), needs.words(&choices, 0)), (1, vec![96, 100, 108]));
    }

    #[test]
    fn a_shared_record_takes_no_slots_and_keeps_its_place() {
        let (mut needs, key) = (Needs::default(), Key::new());
        assert_eq!([7, 2].map(|index| needs.sum(key, 24, index)), [0, 3]);
        assert!(needs.share(key, 5, 0) && needs.share(key, 2, 3) && !needs.share(key, 7, 3));
        assert_eq!(needs.sum(key, 24, 5), 0);
        assert_eq!((needs.records(key), needs.sum_slots), (&[(2, 3), (5, 0), (7, 0)][..], 6));
    }
}
