//! The tables of a kernel's recent launches, for a tool that lets launches with the same counts share them.

use gpuinst_results::Table;

/// A model runs a kernel in a few shapes.
const KEPT: usize = 8;

/// Each with the values of the counters, and the one that was used last at the end.
#[derive(Default)]
pub struct RecentTables(Vec<(Vec<u64>, Vec<Table>)>);

impl RecentTables {
    pub fn find(&mut self, values: &[u64]) -> Option<&[Table]> {
        let index = self.0.iter().rposition(|recent| recent.0 == values)?;
        self.0[index..].rotate_left(1);
        self.0.last().map(|recent| &recent.1[..])
    }

    /// Takes `tables`, and leaves those that it gives up in their place.
    pub fn keep(&mut self, values: &[u64], tables: &mut Vec<Table>) -> &[Table] {
        let mut entry = if self.0.len() == KEPT { self.0.remove(0) } else { Default::default() };
        values.clone_into(&mut entry.0);
        std::mem::swap(&mut entry.1, tables);
        self.0.push(entry);
        &self.0[self.0.len() - 1].1
    }
}
