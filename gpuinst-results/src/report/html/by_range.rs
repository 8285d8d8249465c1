//! A kernel's tables for each nest of ranges, from which the page sums those of the range that is chosen.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::report::nests::Nest;
use crate::report::opcodes;
use crate::report::ordered::Set;
use crate::report::packed::Dictionary;
use crate::report::sums::Sums;
use crate::{Cell, Table, record};

/// A kernel that runs in more nests than this has its tables only as a whole, which bounds the memory and the page.
const MAX_NESTS: usize = 200;

/// The name of the table that [`with_opcodes`] adds.
pub const OPCODES: &str = "opcodes by unit";

/// It is `None` once there are too many nests.
pub struct ByRange(Option<FxHashMap<Nest, Sums>>);

impl Default for ByRange {
    fn default() -> Self {
        Self(Some(FxHashMap::default()))
    }
}

impl ByRange {
    pub fn add(&mut self, nest: Nest, sums: &Sums) {
        // A sum that overflows is reported for the kernel as a whole.
        self.0.take_if(|nests| nests.entry(nest).or_default().add(sums).is_err() || nests.len() > MAX_NESTS);
    }

    /// The sums over the ranks of a job.
    fn merged(ranks: &[&Self]) -> Option<Vec<(Nest, Sums)>> {
        let mut all = Self::default();
        for rank in ranks {
            rank.0.as_ref()?.iter().for_each(|(&nest, sums)| all.add(nest, sums));
        }
        let mut nests = Vec::from_iter(all.0?);
        nests.sort_unstable_by_key(|(nest, _)| *nest);
        Some(nests)
    }
}

/// The summed tables, and one of each opcode's unit and count if they count opcodes.
fn with_opcodes(sums: &Sums, dictionary: &Dictionary) -> Vec<Table> {
    let (mut tables, mut counts) = (sums.tables(dictionary), BTreeMap::<_, u64>::new());
    for (opcode, count) in opcodes::counts(&tables).into_iter().flatten() {
        counts.entry(opcode).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
    }
    let row = |(opcode, count): (&str, u64)| {
        vec![opcode.to_owned().into(), (opcodes::unit(opcode) as u64).into(), count.into()]
    };
    let rows = Vec::from_iter(counts.into_iter().map(row));
    let (keys, values) = (vec!["opcode".into(), "unit".into()], vec!["count".into()]);
    tables.extend((!rows.is_empty()).then(|| record!(Table { name: OPCODES.into(), keys, values, rows })));
    tables
}

/// What one run has summed for a kernel. The tables are unpacked only while they are written.
pub struct Summed<'a> {
    pub whole: &'a Sums,
    pub ranks: Vec<&'a ByRange>,
    pub dictionary: &'a Dictionary,
}

#[derive(Serialize)]
struct Written<'a> {
    tables: &'a [Table],
    by_range: Option<Shares>,
}

#[derive(Serialize)]
struct Shares {
    /// Each with its index in `sums`. The same work in many nests is written once.
    nests: Vec<(Nest, usize)>,
    /// For each of the whole's tables a list: the index of one of its rows, that row's values, the next index.
    sums: Vec<Vec<Vec<u64>>>,
}

impl Serialize for Summed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tables = with_opcodes(self.whole, self.dictionary);
        let nests = ByRange::merged(&self.ranks).filter(|nests| nests.len() > 1 && !tables.is_empty());
        let by_range = nests.map(|nests| self.shares(&tables, &nests));
        Written { tables: &tables, by_range }.serialize(serializer)
    }
}

impl Summed<'_> {
    fn shares(&self, whole: &[Table], nests: &[(Nest, Sums)]) -> Shares {
        let indices = Vec::from_iter(whole.iter().map(|table| {
            FxHashMap::<&[Cell], u64>::from_iter(
                table.rows.iter().map(|row| &row[..table.keys.len()]).zip(0..),
            )
        }));
        let mut known = Set::default();
        let nests = Vec::from_iter(nests.iter().map(|(nest, sums)| {
            let own = with_opcodes(sums, self.dictionary);
            let numbers = whole.iter().zip(&indices).map(|(table, indices)| {
                let same = own
                    .iter()
                    .find(|it| (&it.name, &it.keys, &it.values) == (&table.name, &table.keys, &table.values));
                let rows = same.into_iter().flat_map(|it| &it.rows).filter_map(|row| {
                    let (keys, values) = row.split_at(table.keys.len());
                    Some([*indices.get(keys)?].into_iter().chain(values.iter().filter_map(Cell::number)))
                });
                Vec::from_iter(rows.flatten())
            });
            (*nest, known.insert_full(Vec::from_iter(numbers)).0)
        }));
        Shares { nests, sums: known.into_iter().collect() }
    }
}
