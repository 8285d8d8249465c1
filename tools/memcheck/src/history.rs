//! The program's allocations, live and recently freed, and which of them an address belonged to during a launch.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;

use gpuinst_core::{AllocationKind, plural};

use crate::map::{NEAR_BYTES, PAGE_BITS};
use crate::ranges::RangeSet;

const FREED_KEPT: usize = 1 << 14;

/// Overruns are far more common than underruns. So an address between two close allocations is taken to be meant
/// for the later one only if it is no further from it than this.
const UNDERRUN_BYTES: u64 = 64;
/// No memory of a GPU has an address outside these.
pub const POSSIBLE: Range<u64> = 1 << PAGE_BITS..1 << 57;

/// What is kept of an allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Known {
    pub number: u64,
    pub address: u64,
    pub bytes: u64,
    pub padding: u64,
    pub kind: AllocationKind,
    pub name: Option<String>,
    /// The first launch after it was made, and the first after it was freed.
    pub made: u64,
    pub freed: Option<u64>,
    /// Whether it has been returned to the driver, which may have reused its addresses.
    pub is_released: bool,
}

impl From<&gpuinst_core::Allocation> for Known {
    fn from(it: &gpuinst_core::Allocation) -> Self {
        let &gpuinst_core::Allocation { number, address, bytes, padding, kind, first_launch: made, .. } = it;
        let name = it.name.as_deref().map(gpuinst_core::demangle);
        Self { number, address, bytes, padding, kind, name, made, freed: None, is_released: false }
    }
}

impl Known {
    pub fn end(&self) -> u64 {
        self.address + self.bytes
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.end()
    }

    pub fn distance(&self, address: u64) -> u64 {
        self.address.saturating_sub(address).max(address.saturating_sub(self.end() - 1))
    }

    /// Whether no other memory can be at `address`. The driver puts none of its own into a page in which the program
    /// has some, but strings lie between the variables of modules.
    pub fn surrounds(&self, address: u64) -> bool {
        let shares_page = [self.address, self.end() - 1].iter().any(|it| (it ^ address) >> PAGE_BITS == 0);
        let has_own_pages = !matches!(self.kind, AllocationKind::Variable | AllocationKind::Registered);
        (self.address..self.end() + self.padding).contains(&address) || shares_page && has_own_pages
    }

    /// Where `address` is, in words.
    pub fn locate(&self, address: u64) -> String {
        format!("{} {self}", position(address, self.range()))
    }
}

/// As in "4 bytes before".
pub fn position(address: u64, range: Range<u64>) -> String {
    let (bytes, how) = match address {
        _ if address < range.start => (range.start - address, "before"),
        _ if address < range.end => (address - range.start, "into"),
        _ => (address - range.end, "after the end of"),
    };
    format!("{} {how}", plural(bytes, "byte", "bytes"))
}

/// Where `address` is, in words, if it was meant for this allocation.
pub fn whereabouts(address: u64, meant: Option<&Known>) -> String {
    match meant {
        _ if address < POSSIBLE.start => "through a null pointer".into(),
        Some(allocation) => allocation.locate(address),
        None => "and the program has no allocation".into(),
    }
}

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "the variable {name}")?,
            None => write!(f, "the {} allocation", self.kind.as_str())?,
        }
        write!(f, " of {} at {:#x}", plural(self.bytes, "byte", "bytes"), self.address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    Inside(&'a Known),
    Freed(&'a Known),
    /// With the allocation that it was likely meant for, as the next two have.
    Outside(Option<&'a Known>),
    /// It is close to that allocation, but in a page that may be the driver's.
    Near(&'a Known),
    /// It may be memory that the program did not allocate: the heap of device `malloc`, or a string.
    Unknown(Option<&'a Known>),
}

#[derive(Default)]
pub struct History {
    /// By address.
    live: BTreeMap<u64, Known>,
    /// The oldest is first.
    freed: VecDeque<Known>,
    /// Where allocations and their guard bands have been.
    used: RangeSet,
    /// Where the live maps of virtual memory are.
    mapped: RangeSet,
}

impl History {
    /// Each context reports each change, so `add` and the next two may be called more than once for it.
    pub fn add(&mut self, allocation: Known) {
        self.used.insert(allocation.address..allocation.end() + allocation.padding);
        if allocation.kind == AllocationKind::Mapped {
            self.mapped.insert(allocation.range());
        }
        self.live.insert(allocation.address, allocation);
    }

    pub fn free(&mut self, address: u64, next_launch: u64) {
        let Some(known) = self.live.remove(&address) else { return };
        self.mapped.remove(known.range());
        self.freed.push_back(Known { freed: Some(next_launch), ..known });
        if self.freed.len() > FREED_KEPT {
            self.freed.pop_front();
        }
    }

    pub fn release(&mut self, number: u64) {
        self.freed
            .iter_mut()
            .rfind(|it| it.number == number)
            .into_iter()
            .for_each(|it| it.is_released = true);
    }

    /// Something else has these addresses now.
    pub fn forget(&mut self, addresses: Range<u64>) {
        self.freed.retain(|it| it.end() <= addresses.start || addresses.end <= it.address);
        self.used.remove(addresses);
    }

    pub fn mapped_run(&self, address: u64) -> Option<Range<u64>> {
        self.mapped.run(address)
    }

    pub fn has_used(&self, address: u64) -> bool {
        self.used.contains(address)
    }

    /// No pointer outside this leads into a live allocation, or to the end of one.
    pub fn extent(&self) -> Range<u64> {
        let ends = self.live.first_key_value().zip(self.live.last_key_value());
        ends.map_or(0..0, |(first, last)| *first.0..last.1.end() + 1)
    }

    /// The allocation that has `address` now.
    pub fn holding(&self, address: u64) -> Option<&Known> {
        self.live.range(..=address).next_back().map(|it| it.1).filter(|it| address < it.end())
    }

    /// Whether a live allocation [surrounds](Known::surrounds) `address`.
    pub fn is_surrounded(&self, address: u64) -> bool {
        let neighbours =
            self.live.range(..=address).next_back().into_iter().chain(self.live.range(address..).next());
        neighbours.into_iter().any(|it| it.1.surrounds(address))
    }

    /// The allocation that `pointer` led into for `launch`, or to whose end.
    pub fn target(&self, launch: u64, pointer: u64) -> Option<&Known> {
        match self.judge(launch, pointer, 1) {
            Verdict::Inside(it) | Verdict::Freed(it) | Verdict::Outside(Some(it)) => {
                Some(it).filter(|it| (it.address..=it.end()).contains(&pointer))
            }
            _ => None,
        }
    }

    pub fn judge(&self, launch: u64, address: u64, bytes: u64) -> Verdict<'_> {
        // A module's variable exists before we learn of it.
        let is_made = |it: &&Known| it.made <= launch || it.kind == AllocationKind::Variable;
        let freed = || self.freed.iter().rev().filter(is_made);
        let since_freed = || freed().take_while(|it| it.freed > Some(launch));
        let below = self.live.range(..=address).rev().map(|it| it.1).find(is_made);
        let below = since_freed()
            .filter(|it| it.address <= address)
            .chain(below)
            .min_by_key(|it| it.distance(address));
        let above = self.live.range(address.saturating_add(1)..).map(|it| it.1).find(is_made);
        let above = since_freed().filter(|it| it.address > address).chain(above).min_by_key(|it| it.address);

        if let Some(owner) = below.filter(|it| it.distance(address) == 0) {
            return if bytes <= owner.end() - address {
                Verdict::Inside(owner)
            } else {
                Verdict::Outside(below)
            };
        }
        let is_in_band = below.is_some_and(|it| address < it.end() + it.padding);
        if let Some(freed) = freed().find(|it| it.distance(address) == 0).filter(|_| !is_in_band) {
            return Verdict::Freed(freed);
        }
        let is_overrun = is_in_band || below.is_some_and(|it| it.distance(address) <= 2 * it.padding);
        let meant = match above.filter(|it| is_overrun && it.distance(address) > UNDERRUN_BYTES) {
            Some(_) => below,
            None => below.into_iter().chain(above).min_by_key(|it| it.distance(address)),
        };
        match meant {
            _ if !POSSIBLE.contains(&address) => Verdict::Outside(meant),
            _ if below.into_iter().chain(above).any(|it| it.surrounds(address)) => Verdict::Outside(meant),
            Some(it) if it.kind != AllocationKind::Variable && it.distance(address) <= NEAR_BYTES => {
                Verdict::Near(it)
            }
            _ => Verdict::Unknown(meant),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const BASE: u64 = 0x7f00_0000_0000;

    /// 100 bytes and a band, up to the next multiple of 256.
    pub fn known(number: u64, offset: u64, kind: AllocationKind, made: u64) -> Known {
        let (address, name) = (BASE + offset, None);
        Known { number, address, bytes: 100, padding: 156, kind, name, made, freed: None, is_released: false }
    }

    #[test]
    fn an_address_means_what_it_did_when_the_launch_was_made() {
        let (old, new) = (known(1, 0, AllocationKind::Pool, 0), known(2, 0, AllocationKind::Pool, 7));
        let mut history = History::default();
        history.add(old.clone());
        history.free(BASE, 5);
        history.add(new.clone());
        let old = Known { freed: Some(5), ..old };
        assert_eq!(history.judge(4, BASE + 96, 4), Verdict::Inside(&old));
        assert_eq!(history.judge(5, BASE + 96, 4), Verdict::Freed(&old));
        assert_eq!(history.judge(7, BASE + 96, 4), Verdict::Inside(&new));
        assert_eq!(history.judge(7, BASE + 96, 8), Verdict::Outside(Some(&new)));
    }

    #[test]
    fn memory_in_other_pages_or_among_variables_may_be_the_drivers() {
        let (plain, variable) =
            (known(1, 0, AllocationKind::Plain, 0), known(2, 1 << 30, AllocationKind::Variable, 9));
        let mut history = History::default();
        history.add(plain.clone());
        history.add(variable.clone());
        for address in [BASE + 100, BASE + (1 << 20), 0] {
            assert_eq!(history.judge(0, address, 4), Verdict::Outside(Some(&plain)), "{address:#x}");
        }
        assert_eq!(history.judge(0, BASE - 4, 4), Verdict::Near(&plain));
        assert_eq!(history.judge(0, BASE + (4 << 20), 4), Verdict::Unknown(Some(&plain)));
        assert_eq!(history.judge(0, variable.address + 252, 4), Verdict::Outside(Some(&variable)));
        assert_eq!(history.judge(0, variable.address + 256, 4), Verdict::Unknown(Some(&variable)));
        let after = "4 bytes after the end of the device allocation of 100 bytes at 0x7f0000000000";
        assert_eq!(plain.locate(BASE + 104), after);
    }

    #[test]
    fn a_band_belongs_to_the_allocation_before_it_except_just_before_the_next() {
        let [first, second] = [0, 256].map(|offset| known(offset, offset, AllocationKind::Plain, 0));
        let mut history = History::default();
        history.add(first.clone());
        history.add(second.clone());
        assert_eq!(history.judge(0, BASE + 188, 4), Verdict::Outside(Some(&first)));
        assert_eq!(history.judge(0, BASE + 252, 4), Verdict::Outside(Some(&second)));
        assert_eq!([100, 104].map(|offset| history.target(0, BASE + offset)), [Some(&first), None]);
    }
}
