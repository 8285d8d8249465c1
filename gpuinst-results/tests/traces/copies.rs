//! The bytes that a copy reaches.

use std::array::from_fn;

use gpuinst_results::trace::{Copy, Tensor};

use crate::sample::{Chance, TILE};

#[test]
fn runs_are_the_rows_within_the_tensor() {
    let runs = |copy: Copy| copy.runs().map(|runs| (Vec::from_iter(runs), copy.bytes_in_bounds().unwrap()));
    let at = TILE.address;
    assert_eq!(runs(TILE), Some((vec![(at + 16, 24), (at + 64, 24), (at + 112, 24)], 72)));
    assert_eq!(runs(Copy { tensor: None, ..TILE }), Some((vec![(at, 128)], 128)));
    assert_eq!(runs(Copy::default()), Some((vec![], 0)));
    let im2col = Copy { tensor: TILE.tensor.map(|tensor| Tensor { is_im2col: true, ..tensor }), ..TILE };
    assert_eq!((runs(im2col), im2col.bytes_in_bounds()), (None, None));
}

#[test]
fn runs_hold_the_bytes_that_a_walk_over_the_tile_finds() {
    let (mut chance, mut total) = (Chance(1), 0);
    for _ in 0..2000 {
        let (rank, element) = (1 + chance.below(5) as usize, 1 << chance.below(4));
        let mut axes =
            |limit| from_fn::<_, 5, _>(|axis| if axis < rank { 1 + chance.below(limit) } else { 0 });
        let tensor = Tensor {
            rank: rank as u8,
            element_bytes: element as u8,
            is_im2col: false,
            sizes: axes(7),
            strides: from_fn(|axis| element << (3 * axis)),
            corner: axes(7).map(|it| it as i32 - 3),
            tile: axes(6).map(|it| it as u32),
            steps: axes(2).map(|it| it as u32),
        };
        let mut expected = Vec::from_iter(4096..4096 + element);
        for axis in 0..rank {
            let along =
                (tensor.corner[axis]..).take(tensor.tile[axis] as usize).step_by(tensor.steps[axis] as usize);
            let inside = along.filter(|&at| (0..tensor.sizes[axis] as i32).contains(&at));
            let moved = inside
                .flat_map(|at| expected.iter().map(move |byte| byte + at as u64 * tensor.strides[axis]));
            expected = moved.collect();
        }
        let copy = Copy { address: 4096, tensor: Some(tensor), ..Copy::default() };
        assert_eq!(Vec::from_iter(copy.runs().unwrap().flat_map(|(at, bytes)| at..at + bytes)), expected);
        assert_eq!(copy.bytes_in_bounds(), Some(expected.len() as u64));
        total += expected.len();
    }
    assert!(total > 5000);
}
