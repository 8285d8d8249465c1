//! The parts of a launch's arguments that its counts can depend on.

use rustc_hash::FxHashMap;

/// An index into the [words](gpuinst_cuda::argument_words) of a launch's arguments.
pub type Place = usize;

/// The bits to leave out at some places.
pub type Ignored = FxHashMap<Place, u64>;

/// What is compared of a pointer: the alignment, by which kernels choose their accesses, and enough to tell it from null.
const OF_POINTER: u64 = 15 | !0 << 40;
const HALVES: [u64; 2] = [u32::MAX as u64, (u32::MAX as u64) << 32];

#[derive(Clone, Copy, Debug)]
struct Piece {
    place: Place,
    mask: u64,
    value: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pieces: Vec<Piece>,
    /// Whether two pointers lead into one allocation. They may be the start and the end of an array.
    pub may_hide_length: bool,
}

impl Signature {
    /// `allocation_of` gives the number of the one that holds an address.
    pub fn of(arguments: &[u64], allocation_of: &dyn Fn(u64) -> Option<u64>) -> Self {
        let (mut first_pointers, mut may_hide_length) = (FxHashMap::default(), false);
        let piece = |(place, &value): (Place, &u64)| {
            // A pointer to the end of an allocation belongs to that.
            let allocation = (value >> 32 != 0)
                .then(|| allocation_of(value).or_else(|| allocation_of(value - 1)))
                .flatten();
            may_hide_length |=
                allocation.is_some_and(|it| *first_pointers.entry(it).or_insert(value) != value);
            Piece { place, mask: if allocation.is_some() { OF_POINTER } else { !0 }, value }
        };
        Self { pieces: arguments.iter().enumerate().map(piece).collect(), may_hide_length }
    }

    /// Leaves out the bits that the kernel has not `read`. Structs have padding, and arrays have unused ends.
    pub fn narrow(&mut self, read: &[u64]) {
        self.pieces.retain_mut(|Piece { place, mask, .. }| {
            *mask &= read.get(*place).unwrap_or(&!0);
            *mask != 0
        });
    }

    /// The bits in which `arguments` differ from it.
    pub fn differences(&self, arguments: &[u64]) -> impl Iterator<Item = (Place, u64)> {
        let bits = |it: &Piece| (arguments.get(it.place).unwrap_or(&0) ^ it.value) & it.mask;
        self.pieces.iter().map(move |it| (it.place, bits(it))).filter(|it| it.1 != 0)
    }

    pub fn matches(&self, arguments: &[u64], ignored: &Ignored) -> bool {
        self.differences(arguments).all(|(place, bits)| ignored.get(&place).is_some_and(|it| bits & !it == 0))
    }

    /// Each of its 32-bit words, as its place and its bits there, with its value.
    pub fn words(&self) -> impl Iterator<Item = ((Place, u64), u64)> {
        self.pieces.iter().flat_map(|it| HALVES.map(|half| ((it.place, half), it.value & it.mask & half)))
    }
}
