//! A map that forgets what has not been used for long.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// It keeps at least the `LEAST` entries that were used last, and at most twice as many.
pub struct BoundedMap<K, V, const LEAST: usize> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V, const LEAST: usize> Default for BoundedMap<K, V, LEAST> {
    fn default() -> Self {
        Self { newer: FxHashMap::default(), older: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Clone, const LEAST: usize> BoundedMap<K, V, LEAST> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= LEAST {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub fn get(&mut self, key: K) -> Option<V> {
        self.newer
            .get(&key)
            .cloned()
            .or_else(|| self.older.remove(&key).inspect(|it| self.insert(key, it.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::BoundedMap;

    #[test]
    fn an_entry_that_is_in_use_outlives_newer_ones() {
        let mut map = BoundedMap::<u32, u32, 4>::default();
        for key in 0..100 {
            map.insert(key, 2 * key);
            assert_eq!(map.get(0), Some(0));
        }
        assert_eq!([1, 90, 98, 99].map(|key| map.get(key)), [None, None, Some(196), Some(198)]);
    }
}
