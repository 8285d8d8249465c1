//! The counts of one launch.

use std::hash::Hash;

use gpuinst_sass::{Instruction, Opcode};
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use crate::function::Code;

/// How often each counted instruction was executed in one launch.
#[derive(Clone, Copy, Debug)]
pub struct Counts<'a> {
    pub(crate) code: &'a Code,
    /// The id of each counted instruction, in rising order, with its index in `values`.
    pub(crate) served: &'a [(u32, u32)],
    pub(crate) values: &'a [u64],
    /// Where the kernel's launches share that, for this way of counting.
    pub(crate) terms: Option<&'a OnceCell<OpcodeTerms>>,
}

/// For each opcode, the counters whose values make its sum, in the order of the code.
pub(crate) type OpcodeTerms = Vec<(Opcode, Vec<Term>)>;

/// The instructions that have one opcode and one counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    counter: u32,
    instructions: u32,
    first_id: u32,
}

impl<'a> Counts<'a> {
    /// Each counted instruction with its count, in the order of the code.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a Instruction, u64)> + use<'a> {
        let (instructions, values) = (self.code.kernel.instructions(), self.values);
        self.served.iter().map(move |&(id, counter)| (&instructions[id as usize], values[counter as usize]))
    }

    /// The count of one instruction, or `None` if the plan did not count it.
    pub fn of(&self, instruction: &Instruction) -> Option<u64> {
        let at = self.served.binary_search_by_key(&instruction.id(), |&(id, _)| id as usize).ok()?;
        self.code.holds(instruction).then(|| self.values[self.served[at].1 as usize])
    }

    /// The sum of all the counts.
    pub fn total(&self) -> u64 {
        self.iter().map(|(_, count)| count).sum()
    }

    /// The sums for each value of `key`, in the order in which the values first appear in the code.
    /// Instructions that were never executed are left out.
    pub fn by<K: Hash + Eq>(&self, mut key: impl FnMut(&'a Instruction) -> K) -> Vec<(K, u64)> {
        sum_by_key(self.iter().filter(|&(_, count)| count != 0).map(|(at, count)| (key(at), at.id(), count)))
    }

    /// The same as [`by`](Self::by) for a key that depends only on the opcode. It is several times faster.
    pub fn by_opcode<K: Hash + Eq>(&self, mut key: impl FnMut(Opcode) -> K) -> Vec<(K, u64)> {
        let Some(terms) = self.terms else { return self.by(|instruction| key(instruction.opcode())) };
        let value = |term: &Term| self.values[term.counter as usize];
        sum_by_key(terms.get_or_init(|| self.find_terms()).iter().filter_map(|(opcode, terms)| {
            let first = terms.iter().position(|term| value(term) != 0)?;
            let sum = terms[first..].iter().map(|term| value(term) * u64::from(term.instructions)).sum();
            Some((key(*opcode), terms[first].first_id as usize, sum))
        }))
    }

    fn find_terms(&self) -> OpcodeTerms {
        let (mut all, mut places) = (FxHashMap::<Opcode, Vec<Term>>::default(), FxHashMap::default());
        for &(first_id, counter) in self.served {
            let opcode = self.code.kernel.instructions()[first_id as usize].opcode();
            let terms = all.entry(opcode).or_default();
            let place = *places.entry((opcode, counter)).or_insert_with(|| {
                terms.push(Term { counter, instructions: 0, first_id });
                terms.len() - 1
            });
            terms[place].instructions += 1;
        }
        let mut all = Vec::from_iter(all);
        all.sort_unstable_by_key(|(_, terms)| terms[0].first_id);
        all
    }
}

/// Each part has a key, an instruction's id and a count. The sums come in the order of their lowest ids.
fn sum_by_key<K: Hash + Eq>(parts: impl Iterator<Item = (K, usize, u64)>) -> Vec<(K, u64)> {
    let mut places = FxHashMap::with_capacity_and_hasher(100, Default::default());
    let mut sums = Vec::<(Option<K>, usize, u64)>::with_capacity(100);
    for (key, id, count) in parts {
        let place = *places.entry(key).or_insert_with(|| {
            sums.push((None, id, 0));
            sums.len() - 1
        });
        let (_, first, sum) = &mut sums[place];
        (*first, *sum) = (id.min(*first), *sum + count);
    }
    places.into_iter().for_each(|(key, place)| sums[place].0 = Some(key));
    // They are nearly always in order already.
    sums.sort_by_key(|sum| sum.1);
    sums.into_iter().filter_map(|(key, _, sum)| Some((key?, sum))).collect()
}
