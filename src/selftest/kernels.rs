//! What the kernels of `kernels.cu` must do, by arithmetic on the host.

pub const BLOCK: u32 = 128;
pub const ROUNDS: u32 = 3;
/// Each byte of the output has this value before a launch.
pub const FILLING: u8 = 1;

/// What one thread stores, and how often it passes each marker.
#[derive(Clone, Copy, Default)]
pub struct Thread {
    pub value: u32,
    pub together: u32,
    pub apart: u32,
}

/// A kernel's name, and what its thread with some index in the grid does.
#[derive(Clone, Copy)]
pub struct Program(pub &'static str, pub fn(u32) -> Thread);

pub const BRANCHES: Program = Program("branches", |thread| {
    let (mut value, lane, mut apart) = (thread, thread % 32, 0);
    for round in 0..ROUNDS {
        value = if lane % 2 == 1 {
            value.wrapping_mul(3).wrapping_add(round)
        } else {
            value ^ (round * (thread / BLOCK))
        };
        (0..lane % 4).for_each(|_| value = value.wrapping_add(value >> 3));
        apart += lane % 2 + lane % 4;
    }
    let exit = (0..10).find(|step| lane == 3 * step);
    let value = value.wrapping_add((0..=exit.unwrap_or(9)).sum());
    Thread { value, together: ROUNDS, apart: apart + exit.unwrap_or(10) }
});

pub const LONG_LOOPS: Program = Program("long_loops", |thread| {
    let value =
        (0..ROUNDS * (248 + 300)).fold(1_u32, |value, _| value.wrapping_mul(value).wrapping_add(thread));
    Thread { value, together: 2 * ROUNDS, apart: 0 }
});

pub const ACCESSES: Program =
    Program("accesses", |thread| Thread { value: thread ^ 1, together: 1, apart: 0 });

pub const CALLS: Program = Program("calls", |thread| {
    let index = thread % BLOCK;
    let (fibonacci, calls) = [(0, 1), (1, 1), (1, 3), (2, 5), (3, 9)][index as usize % 5];
    let quotient = ((0x1234_5678 * u64::from(thread)) << 8) / u64::from(ROUNDS + index);
    Thread { value: (quotient + fibonacci) as u32, together: 0, apart: calls + 1 }
});

pub const SUBROUTINES: Program = Program("subroutines", |thread| {
    let value =
        (0..ROUNDS).chain([7]).fold(thread, |value, round| value.wrapping_mul(value).wrapping_add(round));
    Thread { value, together: ROUNDS, apart: ROUNDS + 1 }
});

pub const COPIES: Program = Program("copies", |thread| Thread {
    value: thread + ROUNDS * u32::from_le_bytes([FILLING; 4]),
    together: ROUNDS,
    apart: 0,
});

pub const MATRICES: Program = Program("matrices", |thread| {
    let (sums, chain) = (6 + 4 * 8 * 4 * ROUNDS, ((thread + 1) << ROUNDS) - 1);
    Thread { value: sums + chain, together: ROUNDS, apart: 0 }
});

pub const TENSOR_MEMORY: Program =
    Program("tensor_memory", |thread| Thread { value: thread + ROUNDS, together: ROUNDS, apart: 0 });

pub const TENSOR_PRODUCTS: Program = Program("tensor_products", |thread| Thread {
    value: thread + 16 * (1..=ROUNDS).sum::<u32>(),
    together: ROUNDS,
    apart: 0,
});
