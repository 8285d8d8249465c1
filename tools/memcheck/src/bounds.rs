//! Gives each launch the bounds of what its pointer arguments lead into, so that probes need not look them up.

use std::collections::BTreeSet;
use std::ops::Range;

use gpuinst_core::{AllocationKind, Function, Launch, LaunchValue, Result, Starting, Tensor};
use rustc_hash::FxHashMap;

use crate::history::History;
use crate::origins::{Pointers, Word};
use crate::provenance::Term;
use crate::tensor_maps;

/// As `Limits` of memcheck.cu.
const PADDING_AT: u32 = 44;
const IS_OWN: u64 = 1 << 56;
const IS_FREED: u64 = 1 << 57;
const IS_INTERIOR: u64 = 1 << 58;
const FOLLOWS_ANOTHER: u64 = 1 << 59;

/// A launch's later pointers get no bounds. So many are in an array, which no access is known to come from.
const MOST_POINTERS: usize = 64;

/// What one pointer leads into.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    range: Range<u64>,
    /// Its flags and its padding. Without `IS_OWN`, an access outside it is left to the map.
    more: u64,
}

/// The names under which probes get [`Bounds`].
#[derive(Default)]
pub struct BoundsValues {
    pub start: LaunchValue<u64>,
    /// Up to here, an access needs no further check.
    pub end: LaunchValue<u64>,
    pub limits: LaunchValue<u64>,
}

/// The tensor that `pointer` leads into, or else to the end of.
pub fn tensor_of(launch: &Launch, pointer: u64) -> Option<&Tensor> {
    let below = launch.tensors().partition_point(|it| it.address <= pointer);
    launch.tensors()[..below].last().map(|it| &**it).filter(|it| pointer <= it.range().end)
}

impl Bounds {
    fn of(launch: &Launch, history: &History, pointer: u64) -> Option<Self> {
        use AllocationKind::{Imported, Mapped, Registered};
        let (range, more, follows) = match tensor_of(launch, pointer) {
            // A pointer to the end of a freed tensor may be one to the start of a tensor that we do not know.
            Some(tensor) if tensor.freed.is_some() && pointer < tensor.range().end => {
                (tensor.range(), IS_FREED, false)
            }
            Some(tensor)
                if tensor.freed.is_none() && (pointer < tensor.range().end || tensor.padding > 0) =>
            {
                let before = tensor_of(launch, tensor.address - 1).filter(|it| it.freed.is_none());
                (
                    tensor.range(),
                    tensor.padding << PADDING_AT,
                    before.is_some_and(|it| it.range().end == pointer),
                )
            }
            _ => match history.holding(pointer).or_else(|| history.holding(pointer - 1))? {
                // These may lie end to end.
                it if it.kind == Mapped => {
                    return Some(Self { range: history.mapped_run(it.address)?, more: 0 });
                }
                it if matches!(it.kind, Registered | Imported) => {
                    return Some(Self { range: it.range(), more: 0 });
                }
                it => (it.range(), 0, history.holding(it.address - 1).is_some()),
            },
        };
        let flag = |holds: bool, flag| if holds { flag } else { 0 };
        let more = more | IS_OWN | flag(pointer != range.start, IS_INTERIOR) | flag(follows, FOLLOWS_ANOTHER);
        Some(Self { range, more })
    }

    fn holds(&self, addresses: &Range<u64>) -> bool {
        self.more & IS_FREED == 0 && self.range.start <= addresses.start && addresses.end <= self.range.end
    }
}

impl BoundsValues {
    fn set(&self, launch: &mut Starting, Bounds { range, more }: Bounds) {
        let bytes = range.end - range.start;
        launch.set(&self.start, range.start);
        launch.set(&self.end, if more & IS_FREED == 0 { range.end } else { range.start });
        launch.set(&self.limits, if bytes >> PADDING_AT == 0 { bytes | more } else { 0 });
    }
}

#[derive(Default)]
pub struct ArgumentBounds {
    values: FxHashMap<Word, BoundsValues>,
    /// For the first tensor map that reaches beyond its memory.
    pub overreaching_map: BoundsValues,
    /// As `is_safe_tile` of memcheck.cu takes them.
    pub safe_maps: LaunchValue<u64>,
    pub tile_sizes: LaunchValue<u64>,
    /// The offsets of the arguments of each kernel with tensor copies, by its name and their number. cuDNN gives many
    /// kernels one name.
    offsets: FxHashMap<String, FxHashMap<usize, Vec<u32>>>,
}

impl ArgumentBounds {
    /// The argument that an address with these `terms` comes from, if just one is a pointer. `latest` are those of a launch.
    pub fn word(
        &mut self,
        terms: &BTreeSet<Term>,
        offsets: &[u32],
        latest: Option<&Pointers>,
    ) -> Option<Word> {
        let word = |&(offset, is_subtracted): &Term| {
            let index = offsets.partition_point(|&first| first <= offset).checked_sub(1)?;
            Some(((index as u16, (offset - offsets[index]) as u16), is_subtracted))
        };
        let is_pointer = |word: &Word| latest.is_some_and(|it| it.iter().any(|pointer| pointer.0 == *word));
        let words =
            Vec::from_iter(terms.iter().filter_map(word).filter(|it| terms.len() == 1 || is_pointer(&it.0)));
        let is_beyond =
            |word| latest.is_some_and(|it| it.iter().skip(MOST_POINTERS).any(|pointer| pointer.0 == word));
        match words[..] {
            [(word, false)] if !is_beyond(word) => {
                self.values.entry(word).or_default();
                Some(word)
            }
            _ => None,
        }
    }

    /// For what [`Self::word`] has given.
    pub fn values(&self, word: Word) -> &BoundsValues {
        &self.values[&word]
    }

    pub fn expect_tensor_maps(&mut self, kernel: &Function) -> Result<()> {
        let offsets = kernel.argument_offsets()?;
        self.offsets.entry(kernel.mangled_name().into()).or_default().insert(offsets.len(), offsets);
        Ok(())
    }

    pub fn set(&mut self, launch: &mut Starting, history: &History, pointers: &Pointers) {
        // Most words of a library's large arguments are sizes.
        let extent = history.extent();
        for &(word, pointer) in pointers.iter().take(MOST_POINTERS).filter(|it| extent.contains(&it.1)) {
            if let Some(bounds) = Bounds::of(launch, history, pointer) {
                self.values.entry(word).or_default().set(launch, bounds);
            }
        }
    }

    /// A copy stays within its map, so a map that is within its memory needs no check of each copy.
    pub fn set_maps(&self, launch: &mut Starting, history: &History, arguments: &[Vec<u8>]) {
        let (mut safe, mut sizes, mut overreaching) = (0_u64, [0; 16], None);
        let offsets = self.offsets.get(launch.mangled_name()).and_then(|it| it.get(&arguments.len()));
        for (offset, map) in tensor_maps::among(arguments, offsets.map(|it| &it[..])) {
            let Some(bounds) = Bounds::of(launch, history, map.addresses.start) else { continue };
            match offset.filter(|&it| it < 64 * 64) {
                _ if !bounds.holds(&map.addresses) => overreaching = overreaching.or(Some(bounds)),
                Some(offset) => {
                    safe |= 1 << (offset / 64);
                    let size = &mut sizes[offset / 64 % 16];
                    *size = (map.tile_bytes.next_power_of_two().max(16).ilog2() - 4).clamp(*size, 15);
                }
                None => {}
            }
        }
        if safe != 0 {
            launch.set(&self.safe_maps, safe);
            launch.set(&self.tile_sizes, sizes.iter().rfold(0, |all, &size| all << 4 | u64::from(size)));
        }
        overreaching.into_iter().for_each(|bounds| self.overreaching_map.set(launch, bounds));
    }
}
