//! Runs one warp through the code of a generated kernel, original or rewritten, to see what it executes and counts.
//!
//! Diverged threads run one group after another, and meet again at `BSYNC`. Of the code at exits, only the start is
//! run: it stands for adding each register to its slot.

use std::collections::{BTreeMap, VecDeque};

use gpuinst_sass::{Family, Instruction, Register};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The outcomes of a warp's comparisons. Out of 16, `divergent` of them differ between its lanes.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub seed: u64,
    pub divergent: u64,
}

#[derive(Default)]
pub struct Executed {
    /// How often each instruction was issued.
    pub issues: Vec<u64>,
    /// What was added to each slot.
    pub sums: BTreeMap<usize, u64>,
    /// How many comparisons each lane made, which shows that it took the same way.
    pub comparisons: [u64; 32],
}

fn field(instruction: &Instruction, at: u32, width: u32) -> u64 {
    (instruction.bits() >> at) as u64 & ((1 << width) - 1)
}

fn lanes_of(mask: u32) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

/// `places` has the index of each original instruction in `code`. `None` if the warp returns without a call, or has not
/// ended after `limit` instructions.
pub fn run(code: &[Instruction], places: &[usize], input: Input, limit: usize) -> Option<Executed> {
    let mut executed = Executed { issues: vec![0; code.len()], ..Executed::default() };
    let (mut ready, mut waiting) = (VecDeque::from([(0, u32::MAX)]), Vec::<(usize, u32)>::new());
    let (mut alive, mut p0, mut has_base) = (u32::MAX, 0_u32, false);
    let mut stacks: [Vec<usize>; 32] = Default::default();
    // The uniform registers that hold counters, in the order of their slots.
    let mut registers = Vec::<(u64, u64)>::new();
    let is_wide = |at: &Instruction| at.opcode().has_modifier("WIDE") && field(at, 32, 32) == 1;
    let pairs = Vec::from_iter(code.iter().filter(|at| is_wide(at)).map(|at| field(at, 16, 6)));

    for _ in 0..limit {
        if ready.is_empty() {
            ready.extend(waiting.drain(..));
        }
        let Some((pc, active)) = ready.pop_front() else { return Some(executed) };
        let (at, has) = (&code[pc], |modifier| code[pc].opcode().has_modifier(modifier));
        executed.issues[pc] += 1;
        let guard = at.guard().filter(|guard| guard.predicate == Register::Predicate(0));
        let on = active & guard.map_or(u32::MAX, |guard| if guard.negated { !p0 } else { p0 });
        let target = || at.target().expect("it has a target") as usize / Instruction::SIZE;
        let (register, immediate) = (field(at, 16, 6), field(at, 32, 32));
        let mut add =
            |amount| registers.iter_mut().filter(|it| it.0 == register).for_each(|it| it.1 += amount);
        // The lanes that do not go on to the next instruction.
        let mut gone = on;
        match at.family() {
            Family::BRA => {
                gone = match () {
                    () if has("CONV") => u32::from(active == alive) * active,
                    () if has("ANY") => u32::from(on != 0) * active,
                    () if has("U") => u32::from(on == active) * active,
                    () => on,
                };
                ready.push_front((target(), gone));
            }
            Family::CALL => {
                let next = places.binary_search(&pc).expect("no call is added or copied") + 1;
                lanes_of(on).for_each(|lane| stacks[lane].push(next));
                ready.push_front((target(), on));
            }
            Family::RET => {
                let distance = (field(at, 34, 48) << 16) as i64 >> 8 | field(at, 16, 8) as i64;
                let (base, mut groups) = ((pc as i64 + 1 + distance / 4) as usize, BTreeMap::new());
                for lane in lanes_of(on) {
                    *groups.entry(base + stacks[lane].pop()?).or_default() |= 1 << lane;
                }
                groups.into_iter().for_each(|group| ready.push_front(group));
            }
            Family::BSYNC if on != 0 => match waiting.iter_mut().find(|group| group.0 == pc + 1) {
                Some(group) => group.1 |= on,
                None => waiting.push((pc + 1, on)),
            },
            Family::EXIT => alive &= !on,
            // Only the code at exits starts with a wait for every scoreboard.
            _ if field(at, 116, 6) == 0x3f => {
                let held = registers.iter_mut().filter(|it| !pairs.contains(&it.0.wrapping_sub(1)));
                let values = held.flat_map(|(register, value)| {
                    match (std::mem::take(value), pairs.contains(register)) {
                        (value, true) => vec![value],
                        (value, false) => Vec::from((value as u32).to_le_bytes().map(u64::from)),
                    }
                });
                values.enumerate().for_each(|(slot, value)| *executed.sums.entry(slot).or_default() += value);
                alive &= !active;
            }
            family => {
                gone = 0;
                match family {
                    Family::ISETP => {
                        for lane in lanes_of(on) {
                            executed.comparisons[lane] += 1;
                            let random = |key: u64| xxh3_64_with_seed(&key.to_le_bytes(), input.seed);
                            let shared = random(executed.comparisons[lane]);
                            let own = if shared % 16 < input.divergent {
                                random(shared + lane as u64)
                            } else {
                                shared
                            };
                            p0 = p0 & !(1 << lane) | (own as u32 >> 31) << lane;
                        }
                    }
                    Family::UMOV if immediate == 0 => registers.push((register, 0)),
                    Family::UIADD3 => add(immediate),
                    Family::UIMAD if is_wide(at) => add(1),
                    Family::UIMAD if has("WIDE") => has_base = true,
                    Family::REDG => {
                        assert!(has_base, "the atomic at {:#x} has no address", at.offset());
                        *executed.sums.entry(field(at, 40, 24) as usize / 8).or_default() += 1;
                    }
                    _ => {}
                }
            }
        }
        ready.push_front((pc + 1, active & !gone));
        ready.retain(|group| group.1 != 0);
    }
    None
}
