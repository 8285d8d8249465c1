//! Kernels with any control flow at all: irreducible loops, predicated exits, branches to self and unreachable code.
//!
//! Their blocks must be those that the steps imply, and each edge must lead to the same step after a rewrite. An
//! emulated warp must count what it executes, also once the kernel is tuned to the profile of other warps.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use gpuinst_sass::{
    Counters, Counting, Cubin, Instruction, Kernel, Profile, Refusal, Rewritten, Strategy, Unit, rewrite,
};
use object::{Object, ObjectSection};

use crate::toolkit::compile;
use crate::warp::{self, Input};

const NAME: &str = "any";
const SECTION: &str = ".text.any";

static TEMPLATE: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(r#"extern "C" __global__ void any(int* x) { *x += 1; }"#, "-arch=sm_90 -cubin"));

/// What an instruction does. Targets are indices of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Kind {
    Add,
    Compare,
    Jump(usize),
    Call(usize),
    Return,
    Exit,
    Converge,
}

/// An instruction, and whether a predicate guards it.
#[derive(Clone, Copy, Debug)]
pub struct Step(pub Kind, pub bool);

impl Step {
    fn bits(self, index: usize) -> u128 {
        let towards = |target: usize| {
            let distance = (target as i128 - index as i128 - 1) * 4;
            ((distance & 0xff) << 16 | (distance >> 8 & ((1 << 48) - 1)) << 34) as u128
        };
        let unguarded = match self.0 {
            Kind::Add => 0x000f_ca00_07ff_e0ff_0000_0001_0202_0810,
            Kind::Compare => 0x000f_da00_03f0_5270_0000_00ff_0200_020c,
            Kind::Jump(target) => 0x000f_ea00_0380_0000_0000_0000_0000_0947 | towards(target),
            Kind::Call(target) => 0x000f_ea00_03c0_0000_0000_0000_0000_0944 | towards(target),
            Kind::Return => 0x000f_ea00_03c0_0000_0000_0000_0400_0950 | towards(0),
            Kind::Exit => 0x000f_ea00_0380_0000_0000_0000_0000_094d,
            Kind::Converge => 0x000f_ea00_0380_0000_0000_0000_0000_0941,
        };
        unguarded | if self.1 { 0 } else { 7 << 12 }
    }

    fn target(self) -> Option<usize> {
        if let Kind::Jump(target) | Kind::Call(target) = self.0 { Some(target) } else { None }
    }

    fn is_straight(self) -> bool {
        matches!(self.0, Kind::Add | Kind::Compare)
    }
}

/// A cubin whose kernel has these steps. Its code is added at the end of the template.
fn assemble(steps: &[Step]) -> Vec<u8> {
    let elf = object::File::parse(&TEMPLATE[..]).expect("the template is ELF");
    let table = u64::from_le_bytes(*TEMPLATE[40..].first_chunk().expect("it has a header")) as usize;
    let header = table + 64 * elf.section_by_name(SECTION).expect("it has the kernel").index().0;
    let mut cubin = TEMPLATE.clone();
    let start = cubin.len().next_multiple_of(128);
    cubin.resize(start, 0);
    cubin.extend(steps.iter().enumerate().flat_map(|(index, step)| step.bits(index).to_le_bytes()));
    let place = [start, cubin.len() - start].map(|number| (number as u64).to_le_bytes()).concat();
    cubin[header + 24..header + 40].copy_from_slice(&place);
    cubin
}

/// Checks the kernel with these `steps`, of which the last must be an exit without a guard.
pub fn check(steps: &[Step]) -> Result<(), Refusal> {
    let bytes = assemble(steps);
    let cubin = Cubin::parse(&bytes)?;
    let kernel = Kernel::decode(&cubin, NAME)?;
    let ends = (1..steps.len()).filter(|&next| !steps[next - 1].is_straight());
    let heads = BTreeSet::from_iter(steps.iter().filter_map(|step| step.target()).chain(ends).chain([0]));
    assert!(kernel.blocks().iter().map(|block| block.ids.start).eq(heads), "other blocks");

    let threads = Counting { unit: Unit::Threads, exclude_predicated_off: true };
    let warps = Counting::default();
    for (counting, strategy) in
        [(warps, Strategy::Fastest), (threads, Strategy::Fastest), (warps, Strategy::Spill)]
    {
        let counters = Counters::new(&kernel, (0..steps.len()).map(|id| (id, counting)));
        let new = rewrite(&cubin, &kernel, &counters, strategy, &mut |_| None)?;
        check_edges(steps, &Moved::of(&new));
    }
    Ok(())
}

/// Runs warps through the kernel with these `steps`, and tunes it to its profile in between. Each round has more
/// divergence. Gives how many warps ran a form with derived counts.
pub fn check_counts(steps: &[Step]) -> Result<usize, Refusal> {
    const LIMIT: usize = 2000;
    let bytes = assemble(steps);
    let cubin = Cubin::parse(&bytes)?;
    let kernel = Kernel::decode(&cubin, NAME)?;
    let original = Moved { code: code_of(&bytes), places: Vec::from_iter(0..steps.len()) };
    let counters = Counters::new(&kernel, (0..steps.len()).map(|id| (id, Counting::default())));
    let (mut profile, mut values, mut derived) = (Profile::default(), Vec::new(), 0);
    for (round, divergent) in (0..).zip([0, 0, 2, 16, 1]) {
        let tuned = if round == 0 { counters.clone() } else { counters.with_profile(&profile) };
        let new = rewrite(&cubin, &kernel, &tuned, Strategy::Fastest, &mut |_| None)?;
        let moved = Moved::of(&new);
        for input in (0..4).map(|warp| Input { seed: 4 * round + warp, divergent }) {
            let Some(expected) = warp::run(&original.code, &original.places, input, LIMIT) else { continue };
            let seen = warp::run(&moved.code, &moved.places, input, 50 * LIMIT).expect("the warp ends");
            assert_eq!(seen.comparisons, expected.comparisons, "{input:?}");
            let sum = |slot| seen.sums.get(&slot).copied().unwrap_or(0);
            let sums = Vec::from_iter((0..new.slot_count as usize).map(sum));
            assert!(new.readout.read(&sums, 1, &mut values), "{input:?}");
            let issues = kernel.blocks().iter().map(|block| expected.issues[block.ids.start]);
            assert_eq!(values, Vec::from_iter(issues), "{input:?}");
            new.readout.add_to(&mut profile, (&sums, 1, &values), 1);
            derived += usize::from(new.readout.needs_warps());
        }
    }
    Ok(derived)
}

fn code_of(cubin: &[u8]) -> Vec<Instruction> {
    let elf = object::File::parse(cubin).expect("the rewritten cubin is ELF");
    let bytes =
        elf.section_by_name(SECTION).and_then(|section| section.data().ok()).expect("it has the kernel");
    let decode = |(word, offset): (&[u8; 16], u32)| Instruction::decode(u128::from_le_bytes(*word), offset);
    let words = bytes.as_chunks().0.iter().zip((0..).step_by(Instruction::SIZE));
    words.map(decode).collect::<Result<_, _>>().expect("all of its code is known")
}

/// Rewritten code, and where each step stands in it.
struct Moved {
    code: Vec<Instruction>,
    places: Vec<usize>,
}

impl Moved {
    fn of(new: &Rewritten) -> Self {
        let places = new.offsets.iter().map(|&offset| offset as usize / Instruction::SIZE).collect();
        Self { code: code_of(&new.cubin), places }
    }

    fn target(&self, at: usize) -> usize {
        self.code[at].target().expect("it has a target") as usize / Instruction::SIZE
    }

    /// The first steps that a thread can meet from `start` on, with `None` for an added exit.
    fn reached(&self, start: usize) -> BTreeSet<Option<usize>> {
        let (mut pending, mut seen, mut reached) = (vec![start], BTreeSet::new(), BTreeSet::new());
        while let Some(at) = pending.pop() {
            if let Ok(step) = self.places.binary_search(&at) {
                reached.insert(Some(step));
            } else if seen.insert(at) {
                match self.code[at].opcode().family().as_str() {
                    "BRA" => pending.push(self.target(at)),
                    "EXIT" => _ = reached.insert(None),
                    _ => {}
                }
                pending.extend(self.code[at].falls_through().then_some(at + 1));
            }
        }
        reached
    }
}

fn check_edges(steps: &[Step], moved: &Moved) {
    let leads_to = |start: usize, step: usize| {
        let mut reached = moved.reached(start);
        // The code that empties the counters may take the place of an exit.
        if steps[step].0 == Kind::Exit && reached.remove(&None) && !steps[step].1 {
            reached.insert(Some(step));
        }
        assert_eq!(reached, BTreeSet::from([Some(step)]), "on the way to step {step}");
    };
    leads_to(0, 0);
    let has_returns = steps.iter().any(|step| step.0 == Kind::Return);
    for (index, (step, &place)) in steps.iter().zip(&moved.places).enumerate() {
        step.target().into_iter().for_each(|target| leads_to(moved.target(place), target));
        if step.is_straight() || step.1 || step.0 == Kind::Converge {
            leads_to(place + 1, index + 1);
        }
        // A return goes to the old offset of what follows the call.
        if matches!(step.0, Kind::Call(_)) && has_returns {
            leads_to(index + 1, index + 1);
        }
    }
}

/// Two bytes make a step: its kind and guard, and its target.
pub(crate) fn exercise(input: &[u8]) -> Option<()> {
    let (pairs, _) = input.as_chunks();
    let step = |&[kind, target]: &[u8; 2]| {
        let target = usize::from(target) % (pairs.len() + 1);
        let kinds = [
            Kind::Add,
            Kind::Compare,
            Kind::Jump(target),
            Kind::Call(target),
            Kind::Return,
            Kind::Exit,
            Kind::Converge,
        ];
        Step(kinds[usize::from(kind / 2) % kinds.len()], kind % 2 == 1)
    };
    let steps = Vec::from_iter(pairs.iter().map(step).chain([Step(Kind::Exit, false)]));
    let checked = check(&steps).and_then(|()| check_counts(&steps));
    checked.map(|_| Some(())).unwrap_or_else(|refusal| panic!("{refusal}: {steps:?}"))
}

/// A loop with two entries; exits under a guard; a branch to itself, and code behind it; a call; a long row of branches.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let few: [&[u8]; 4] = [
        &[2, 0, 5, 4, 0, 0, 5, 6, 0, 0, 5, 2],
        &[2, 0, 11, 0, 0, 0, 11, 0, 5, 0],
        &[5, 3, 4, 1, 0, 0, 5, 3],
        &[6, 3, 7, 3, 10, 0, 0, 0, 11, 0, 8, 0],
    ];
    few.map(Vec::from)
        .into_iter()
        .chain([(0..100).flat_map(|n: u8| [5, n.wrapping_mul(37)]).collect()])
        .collect()
}
