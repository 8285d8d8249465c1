//! The parts of a launch's arguments that its counts can depend on.

use rustc_hash::FxHashMap;

/// An argument's index, and the offset of up to 8 bytes in it.
pub type Place = (usize, usize);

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

fn word<T: Copy>(bytes: &[T], offset: usize, byte: impl Fn(T) -> u8) -> u64 {
    bytes.iter().skip(offset).take(8).rfold(0, |word, &next| word << 8 | u64::from(byte(next)))
}

fn value_at(arguments: &[Vec<u8>], (index, offset): Place) -> u64 {
    let bytes = arguments.get(index).map_or(&[][..], Vec::as_slice);
    match bytes.get(offset..).and_then(|rest| rest.first_chunk()) {
        Some(&whole) => u64::from_le_bytes(whole),
        None => word(bytes, offset, |byte| byte),
    }
}

impl Signature {
    /// `allocation_of` gives the number of the one that holds an address.
    pub fn of(arguments: &[Vec<u8>], allocation_of: &dyn Fn(u64) -> Option<u64>) -> Self {
        let (mut first_pointers, mut may_hide_length) = (FxHashMap::default(), false);
        let places = arguments
            .iter()
            .enumerate()
            .flat_map(|(index, it)| (0..it.len()).step_by(8).map(move |at| (index, at)));
        let piece = |place| {
            let value = value_at(arguments, place);
            // A pointer to the end of an allocation belongs to that.
            let allocation = (value >> 32 != 0)
                .then(|| allocation_of(value).or_else(|| allocation_of(value - 1)))
                .flatten();
            may_hide_length |=
                allocation.is_some_and(|it| *first_pointers.entry(it).or_insert(value) != value);
            Piece { place, mask: if allocation.is_some() { OF_POINTER } else { !0 }, value }
        };
        Self { pieces: places.map(piece).collect(), may_hide_length }
    }

    /// Leaves out the bytes that the kernel has not `read`. Structs have padding, and arrays have unused ends.
    pub fn narrow(&mut self, read: &[Vec<bool>]) {
        self.pieces.retain_mut(|Piece { place: (index, offset), mask, .. }| {
            *mask &=
                read.get(*index).map_or(!0, |read| word(read, *offset, |is_read| 0xff * u8::from(is_read)));
            *mask != 0
        });
    }

    /// The bits in which `arguments` differ from it.
    pub fn differences(&self, arguments: &[Vec<u8>]) -> impl Iterator<Item = (Place, u64)> {
        self.pieces
            .iter()
            .map(|it| (it.place, (value_at(arguments, it.place) ^ it.value) & it.mask))
            .filter(|it| it.1 != 0)
    }

    pub fn matches(&self, arguments: &[Vec<u8>], ignored: &Ignored) -> bool {
        self.differences(arguments).all(|(place, bits)| ignored.get(&place).is_some_and(|it| bits & !it == 0))
    }

    /// Each of its 32-bit words, as its place and its bits there, with its value.
    pub fn words(&self) -> impl Iterator<Item = ((Place, u64), u64)> {
        self.pieces.iter().flat_map(|it| HALVES.map(|half| ((it.place, half), it.value & it.mask & half)))
    }
}
