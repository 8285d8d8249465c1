//! Tells which launches can share their counts, and chooses those that are counted.
//!
//! Launches share counts if they have the same kernel and shape, and agree in the arguments that the kernel reads, wherever
//! their pointers lead. A word of the arguments is ignored once several of its values have given the same counts, as those
//! of a seed or a learning rate do. If counts then differ, it is compared again for good.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuinst_cuda::Shape;
use gpuinst_sass::Steering;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::signature::{Ignored, Place, Signature};
use super::variant::{Need, Variant, agree};
use crate::kernel::Counted;
use crate::reason::Reason;

/// So many of a kernel's launches are counted because they need it at first, however long that takes.
const ALLOWANCE: u32 = 256;
/// The time for launches whose counts may vary, before they come under the budget.
const CREDIT: Duration = Duration::from_secs(2);
/// All other counting takes at most this share of the time.
const BUDGET: f64 = 0.02;
/// A word does not matter if so many of its values have given the same counts.
const VALUES: usize = 4;

pub type Shared = Arc<Mutex<Variant>>;

/// What tells a kernel from all others, for as long as the history lasts.
pub type KernelId = usize;

/// The launches of one kernel with one shape.
#[derive(Default)]
struct Family {
    /// Those of which a launch has been due.
    variants: Vec<(Signature, Shared)>,
    ignored: Ignored,
    /// The places that were ignored wrongly.
    needed: FxHashSet<Place>,
}

/// What pays for counting a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Account {
    Allowance,
    Credit,
    Budget,
}

/// A launch that is to be counted.
pub struct Due {
    family: (KernelId, Shape),
    /// That of its variant in there.
    index: usize,
    arguments: Vec<u64>,
    account: Account,
}

/// A launch, as far as its counts can depend on it.
pub struct Key<'a> {
    pub kernel: KernelId,
    pub shape: Shape,
    pub arguments: &'a [u64],
}

pub struct History {
    families: FxHashMap<(KernelId, Shape), Family>,
    /// How much of its allowance each kernel has used.
    used: FxHashMap<KernelId, u32>,
    credit: Duration,
    started: Instant,
    spent: Duration,
    /// What the last pass took.
    cost: Duration,
}

impl Default for History {
    fn default() -> Self {
        let (families, used, spent, cost) = Default::default();
        Self { families, used, credit: CREDIT, started: Instant::now(), spent, cost }
    }
}

impl Family {
    /// Ignores the words that have had enough different values in the variants that agree with `counted`.
    fn learn(&mut self, counted: &Counted) {
        let agrees =
            |variant: &Shared| variant.lock().carried().is_ok_and(|theirs| agree(&theirs, &counted.tables));
        let mut values = FxHashMap::<_, FxHashSet<u64>>::default();
        for (signature, _) in self.variants.iter().filter(|it| agrees(&it.1)) {
            signature.words().for_each(|(word, value)| _ = values.entry(word).or_default().insert(value));
        }
        for ((place, bits), _) in
            values.into_iter().filter(|it| it.1.len() >= VALUES && !self.needed.contains(&it.0.0))
        {
            *self.ignored.entry(place).or_default() |= bits;
        }
    }
}

impl History {
    fn find(&self, key: &Key) -> Option<(usize, &Shared)> {
        let Family { variants, ignored, .. } = self.families.get(&(key.kernel, key.shape))?;
        let index = variants.iter().position(|it| it.0.matches(key.arguments, ignored))?;
        Some((index, &variants[index].1))
    }

    /// `None` if no launch like it has been due.
    pub fn variant(&self, key: &Key) -> Option<Shared> {
        self.find(key).map(|it| it.1.clone())
    }

    /// Notes so many `launches`, and gives their variant. It says too if the last is due to be counted.
    pub fn see(
        &mut self,
        key: &Key,
        launches: u64,
        allocation_of: &dyn Fn(u64) -> Option<u64>,
    ) -> (Option<Shared>, Option<Due>) {
        let (index, variant) = self.find(key).map(|(index, variant)| (index, variant.clone())).unzip();
        let need = variant.as_ref().map_or(Some(Need::First), |it| it.lock().need(launches));
        let cost = || variant.as_ref().map_or(self.cost, |it| it.lock().cost);
        let account = match need {
            Some(Need::First) if self.used.get(&key.kernel) < Some(&ALLOWANCE) => Account::Allowance,
            Some(Need::MayVary) if !self.credit.is_zero() => Account::Credit,
            Some(_) if self.spent + cost() < self.started.elapsed().mul_f64(BUDGET) => Account::Budget,
            _ => return (variant, None),
        };
        *self.used.entry(key.kernel).or_default() += u32::from(account == Account::Allowance);
        let family = (key.kernel, key.shape);
        let variants = &mut self.families.entry(family).or_default().variants;
        let index = index.unwrap_or_else(|| {
            let signature = Signature::of(key.arguments, allocation_of);
            let variant =
                Variant::new(if signature.may_hide_length { Steering::Branches } else { Steering::Nothing });
            variants.push((signature, Arc::new(variant.into())));
            variants.len() - 1
        });
        variants[index].1.lock().attempt();
        (
            Some(variants[index].1.clone()),
            Some(Due { family, index, arguments: key.arguments.into(), account }),
        )
    }

    /// Takes in what one pass has found for some launches, and what it has cost.
    pub fn record<'a>(
        &mut self,
        found: impl IntoIterator<Item = (Due, &'a Result<Counted, Reason>)>,
        cost: Duration,
    ) {
        let mut account = Account::Budget;
        for (due, counted) in found {
            account = account.min(due.account);
            let Some(family) = self.families.get_mut(&due.family) else { continue };
            let Some((signature, variant)) = family.variants.get_mut(due.index) else { continue };
            let is_first = !variant.lock().has_counts();
            let agrees = variant.lock().record(counted, cost);
            let Ok(counted) = counted else { continue };
            counted.read.iter().filter(|_| is_first).for_each(|read| signature.narrow(read));
            if agrees {
                family.learn(counted);
            } else {
                family.needed.extend(signature.differences(&due.arguments).map(|it| it.0));
                family.ignored.retain(|place, _| !family.needed.contains(place));
            }
        }
        self.cost = cost;
        match account {
            Account::Allowance => {}
            Account::Credit => self.credit = self.credit.saturating_sub(cost),
            Account::Budget => self.spent += cost,
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuinst_results::{Table, record};

    use super::*;

    const POINTER: u64 = 0x7f00_0000_0000;

    /// For each launch with these arguments and this count: `own`, the count that it carries, or `none`. The kernel reads
    /// the first two arguments, and a pass takes a tenth of the credit.
    fn outcomes(launches: impl IntoIterator<Item = ([u64; 3], u64)>, steering: Steering) -> Vec<String> {
        let mut history = History::default();
        let launch = |(arguments, count): ([u64; 3], u64)| {
            let key = Key { kernel: 0, shape: Shape::default(), arguments: &arguments };
            // The budget never has room.
            history.started = Instant::now();
            let (variant, due) = history.see(&key, 1, &|word| word.checked_sub(POINTER).map(|it| it >> 20));
            let Some(due) = due else {
                let carried = variant.and_then(|it| it.lock().carried().ok());
                return carried.map_or("none".into(), |it| it[0].rows[0][0].to_string());
            };
            let tables =
                [record!(Table { values: vec!["count".into()], rows: vec![vec![count.into()]] })].into();
            let read = Some([!0, !0, 0].into());
            history.record([(due, &Ok(Counted { tables, read, steering }))], CREDIT / 10);
            "own".into()
        };
        launches.into_iter().map(launch).collect()
    }

    #[test]
    fn counts_are_carried_whatever_the_pointers_and_the_unread_bytes_and_never_across_sizes() {
        let launches = || (0..6).map(|at| ([POINTER + 512 * at, 100 + at % 2, at], 100 * (1 + at % 2)));
        assert_eq!(outcomes(launches(), Steering::Nothing), ["own", "own", "100", "200", "100", "200"]);
        assert_eq!(outcomes(launches(), Steering::Branches), ["own", "own", "own", "own", "100", "200"]);
        let others = [POINTER, POINTER + 4, 0].map(|pointer| ([pointer, 0, 0], 1));
        assert_eq!(outcomes(others, Steering::Nothing), ["own"; 3]);
    }

    #[test]
    fn a_seed_is_ignored_after_four_values_and_the_size_beside_it_is_not() {
        let launches =
            (0..6).map(|seed| ([seed | 5 << 32, 0, 0], 1000 + seed % 2)).chain([([6 << 32, 0, 0], 1200)]);
        assert_eq!(
            outcomes(launches, Steering::Nothing),
            ["own", "own", "own", "own", "1000", "1000", "own"]
        );
    }

    #[test]
    fn a_word_that_was_ignored_wrongly_is_compared_again() {
        let launches = [(0, 7), (1, 7), (2, 7), (3, 7), (4, 9), (5, 11), (5, 11), (5, 11)];
        let outcomes = outcomes(launches.map(|(word, count)| ([word, 0, 0], count)), Steering::Branches);
        assert_eq!(outcomes[4..], ["own", "own", "own", "11"]);
    }

    #[test]
    fn counts_that_vary_are_never_carried() {
        let varying = outcomes((0..14).map(|at| ([POINTER, 0, 0], 100 + 10 * at)), Steering::Branches);
        assert_eq!(varying[10..], ["own", "own", "none", "none"]);
        let late =
            outcomes((0..12).map(|at| ([POINTER, 0, 0], if at < 9 { 100 } else { 900 })), Steering::Loops);
        assert_eq!(late, ["own"; 12]);
    }

    #[test]
    fn two_pointers_into_one_allocation_may_give_a_length() {
        let launches = (1..4).map(|length| ([POINTER, POINTER + 512 * length, 0], length));
        assert_eq!(outcomes(launches, Steering::Nothing), ["own"; 3]);
    }

    #[test]
    fn a_kernel_with_ever_new_sizes_is_counted_only_so_often() {
        let counts = std::iter::successors(Some(1000), |count| Some(count + count / 20));
        let outcomes = outcomes((0..258).map(|size| [size, 0, 0]).zip(counts), Steering::Nothing);
        assert_eq!(outcomes[254..], ["own", "own", "none", "none"]);
    }
}
