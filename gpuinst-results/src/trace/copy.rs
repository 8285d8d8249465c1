//! Bulk and tensor copies: which bytes they reach, and their stored form.

use super::numbers::{Input, Problem, put_varint, unzigzag32, zigzag32};
use super::{Copy, Tensor};

/// Users loop over a copy's elements. It fits in shared memory, so no real one comes near this.
const MAX_BYTES: u64 = 1 << 24;

/// The elements of one dimension of a tile that lie within the tensor.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    count: u64,
    /// The bytes from one to the next.
    pitch: u64,
}

impl Tensor {
    fn spans(&self) -> [Span; 5] {
        std::array::from_fn(|axis| {
            if axis >= self.rank.into() {
                return Span { first: 0, count: 1, pitch: 0 };
            }
            let (corner, step) = (i128::from(self.corner[axis]), u64::from(self.steps[axis].max(1)));
            let steps_below =
                |limit: i128| ((limit - corner).clamp(0, self.tile[axis].into()) as u64).div_ceil(step);
            let (skipped, end) = (steps_below(0), steps_below(self.sizes[axis].into()));
            let coordinate = (corner + i128::from(skipped * step)) as u64;
            let stride = self.strides[axis];
            Span {
                first: coordinate.wrapping_mul(stride),
                count: end - skipped,
                pitch: stride.wrapping_mul(step),
            }
        })
    }

    /// The bytes of the tile that lie within the tensor, or `None` for im2col.
    pub fn bytes_in_bounds(&self) -> Option<u64> {
        let product = |bytes: u64, span: &Span| bytes.saturating_mul(span.count);
        (!self.is_im2col).then(|| self.spans().iter().fold(self.element_bytes.into(), product))
    }
}

impl Copy {
    /// The bytes that are really read or written on this side, or `None` for im2col.
    pub fn bytes_in_bounds(&self) -> Option<u64> {
        self.tensor.as_ref().map_or(Some(self.bytes.into()), Tensor::bytes_in_bounds)
    }

    /// Those bytes as runs of `(address, bytes)`, with the innermost dimension running fastest, or
    /// `None` for im2col. A run is a row of the tile, or one element where these lie apart.
    pub fn runs(&self) -> Option<impl Iterator<Item = (u64, u64)> + use<>> {
        let total = self.bytes_in_bounds()?;
        let (spans, bytes) = match &self.tensor {
            None => ([Span { first: 0, count: 1, pitch: 0 }; 5], total),
            Some(tensor) => {
                let (mut spans, element) = (tensor.spans(), u64::from(tensor.element_bytes));
                let elements =
                    if spans[0].pitch == element { std::mem::replace(&mut spans[0].count, 1) } else { 1 };
                (spans, elements * element)
            }
        };
        let start = self.address;
        Some((0..total.checked_div(bytes).unwrap_or(0)).map(move |mut index| {
            let mut address = start;
            for span in spans {
                address = address
                    .wrapping_add(span.first)
                    .wrapping_add(span.pitch.wrapping_mul(index % span.count));
                index /= span.count;
            }
            (address, bytes)
        }))
    }

    /// Appends all but the address, which is stored as the event's base.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let form = self.tensor.map_or(0, |tensor| 1 + u32::from(tensor.is_im2col));
        for number in [self.bytes, self.barrier, self.multicast.into(), form] {
            put_varint(out, number.into());
        }
        let Some(tensor) = &self.tensor else { return };
        out.extend([tensor.rank, tensor.element_bytes]);
        for axis in 0..usize::from(tensor.rank.min(5)) {
            let narrow = [zigzag32(tensor.corner[axis]), tensor.tile[axis], tensor.steps[axis]];
            for number in [tensor.sizes[axis], tensor.strides[axis]].into_iter().chain(narrow.map(u64::from))
            {
                put_varint(out, number);
            }
        }
    }

    pub(super) fn decode(address: u64, input: &mut Input) -> Result<Self, Problem> {
        let (bytes, barrier, multicast) = (input.varint()?, input.varint()?, input.varint()?);
        let tensor = match input.byte()? {
            0 => None,
            form @ (1 | 2) => Some(Tensor::decode(form == 2, input)?),
            form => return Err(format!("there are no copies of form {form}")),
        };
        let copy = Self { address, bytes, barrier, multicast, tensor };
        match copy.bytes_in_bounds() {
            Some(bytes) if bytes > MAX_BYTES => Err(format!("a copy has {bytes} bytes")),
            _ => Ok(copy),
        }
    }
}

impl Tensor {
    fn decode(is_im2col: bool, input: &mut Input) -> Result<Self, Problem> {
        let mut tensor =
            Self { rank: input.byte()?, element_bytes: input.byte()?, is_im2col, ..Self::default() };
        if !(1..=5).contains(&tensor.rank) {
            return Err(format!("a tensor has rank {}", tensor.rank));
        }
        for axis in 0..usize::from(tensor.rank) {
            (tensor.sizes[axis], tensor.strides[axis]) = (input.varint()?, input.varint()?);
            tensor.corner[axis] = unzigzag32(input.varint()?);
            (tensor.tile[axis], tensor.steps[axis]) = (input.varint()?, input.varint()?);
        }
        Ok(tensor)
    }
}
