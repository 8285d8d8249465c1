//! The launches of each part of the self-test: a kernel, what is added to it, and what that must add up to.

use anyhow::{Context, Result};
use gpuinst_core::launcher::verdict::Part;
use gpuinst_sass::probing::{
    AddressBound, AddressLimits, Argument, Assignment, Call, Probing, Side, WarpEnd,
};
use gpuinst_sass::{
    Bound, Control, Counting, Family, FastPathRun, Format, Guard, Holder, Instruction, Kernel,
};
use gpuinst_sass::{Limit, Register, Strategy, Unit, layout};

use super::kernels::{self, Program};

/// Those of `probes.cu`. A call names one by its index.
pub const PROBES: [&str; 4] = ["each", "leader", "same", "busy"];
const EACH: usize = 0;
const LEADER: usize = 1;
const SAME: usize = 2;
const BUSY: usize = 3;

/// The arguments `single`, `halves` and `bfloats`, and the offset of the first. Each is 50, with 1 in any upper half.
pub const NUMBERS: [u32; 3] = [0x4248_0000, 0x3c00_5240, 0x3f80_4248];
const NUMBERS_AT: u32 = 12;

pub const WARPS: Counting = Counting { unit: Unit::Warps, exclude_predicated_off: false };
const THREADS: Counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };

/// What the probes must add up to.
#[derive(Clone, Copy, Default)]
pub enum Sum {
    #[default]
    Zero,
    /// How often threads pass a marker.
    Markers,
    Threads,
    Warps,
    OneWarp,
    OneWarpOfEachBlock,
}

#[derive(Clone, Default)]
pub struct Case {
    pub name: String,
    pub strategy: Strategy,
    /// How every instruction is counted.
    pub counting: Option<Counting>,
    pub probing: Probing,
    pub sum: Sum,
    /// The launch's two words are the addresses of the first and the last cell of the output, moved inwards by these bytes.
    pub margins: [u64; 2],
}

pub fn programs(part: Part) -> &'static [Program] {
    match part {
        Part::Counters | Part::Probes => &[kernels::BRANCHES, kernels::LONG_LOOPS, kernels::ACCESSES],
        Part::FastPaths => &[kernels::ACCESSES],
        Part::WarpEnds => &[kernels::BRANCHES],
        Part::Calls => &[kernels::CALLS],
        Part::Copies => &[kernels::COPIES],
        Part::Matrices => &[kernels::MATRICES],
        Part::TensorMemory => &[kernels::TENSOR_MEMORY, kernels::TENSOR_PRODUCTS],
        Part::HandWritten => &[kernels::SUBROUTINES],
    }
}

/// Where probes have failed, a kind of kernel is tested with counters alone.
pub fn cases(part: Part, kernel: &Kernel, has_probes: bool) -> Result<Vec<Case>> {
    Ok(match part {
        Part::Counters => counters(),
        Part::Probes => [probes(kernel), vec![results(kernel)]].concat(),
        Part::FastPaths => fast_paths(kernel)?,
        Part::WarpEnds => warp_ends(kernel)?,
        Part::HandWritten if has_probes => [counters(), probes(kernel), vec![results(kernel)]].concat(),
        _ if has_probes => [counters(), probes(kernel)].concat(),
        _ => counters(),
    })
}

fn counters() -> Vec<Case> {
    let strategies = [Strategy::Fastest, Strategy::Derived, Strategy::Direct, Strategy::Spill];
    let case = |strategy, counting: Counting| {
        let name = format!("counts of {:?} by the strategy {strategy:?}", counting.unit).to_lowercase();
        Case { name, strategy, counting: Some(counting), ..Case::default() }
    };
    strategies.into_iter().flat_map(|strategy| [WARPS, THREADS].map(|it| case(strategy, it))).collect()
}

fn call(at: &Instruction, probe: usize) -> Call {
    let arguments = vec![Argument::Sum(0)];
    Call { id: at.id(), side: Side::Before, probe, only_if: Vec::new(), arguments, result: None }
}

fn with_calls(name: &str, calls: Vec<Call>, sum: Sum) -> Case {
    Case { name: name.into(), probing: Probing { calls, ..Probing::default() }, sum, ..Case::default() }
}

fn probes(kernel: &Kernel) -> Vec<Case> {
    let at_markers =
        |probe, also_if: Option<Guard>| {
            let markers = kernel.instructions().iter().filter(|at| at.family() == Family::PMTRIG);
            Vec::from_iter(markers.map(|at| Call {
                only_if: at.guard().into_iter().chain(also_if).collect(),
                ..call(at, probe)
            }))
        };
    // No kernel uses this predicate, and whatever it holds, one of two calls is made.
    let either =
        [false, true].map(|negated| Some(Guard { predicate: Register::UniformPredicate(6), negated }));
    let busy = kernel.instructions().iter().step_by(7).map(|at| call(at, BUSY));
    let busy =
        with_calls("a probe that is called", busy.chain(at_markers(LEADER, None)).collect(), Sum::Markers);
    vec![
        with_calls("a probe in each thread", at_markers(EACH, None), Sum::Markers),
        with_calls("a probe in one thread", at_markers(LEADER, None), Sum::Markers),
        with_calls("a uniform condition", either.map(|it| at_markers(EACH, it)).concat(), Sum::Markers),
        Case { name: "a probe with spills".into(), strategy: Strategy::Spill, ..busy.clone() },
        Case { counting: Some(THREADS), ..busy },
    ]
}

/// Passes what each instruction writes through a probe.
fn results(kernel: &Kernel) -> Case {
    let through = |at: &Instruction| {
        let register = at.writes().iter().last().filter(|_| at.control() == Control::Next && at.id() > 0)?;
        let (arguments, result) =
            (vec![Argument::Register(register)], Some(Assignment { register, is_pair: false }));
        Some(Call { side: Side::After, arguments, result, ..call(at, SAME) })
    };
    let plain = kernel.instructions().iter().take_while(|at| !at.opcode().has_modifier("COLLECTIVE"));
    with_calls("the results of a probe", plain.filter_map(through).collect(), Sum::Zero)
}

fn fast_paths(kernel: &Kernel) -> Result<Vec<Case>> {
    let find =
        |family| kernel.instructions().iter().find(|at| at.family() == family).context("a store is missing");
    let (global, shared, number) = (find(Family::STG)?, find(Family::STS)?, kernel.arch().number);
    let case = |name: &str, at: &Instruction, run: FastPathRun, sum| {
        let mut case = with_calls(name, vec![call(at, EACH)], sum);
        case.probing.fast_paths.push(FastPathRun { first: at.id(), last: at.id(), ..run });
        case
    };
    let within = |at: &Instruction, limits| {
        let address = at.accesses()[0].address.context("a store has no address")?;
        let addresses = vec![AddressBound { address, alignment: 4, only_if: None, limits }];
        anyhow::Ok(FastPathRun { addresses, ..FastPathRun::default() })
    };
    let mut cases = Vec::new();
    for (margins, sum) in [([0, 0], Sum::Zero), ([4, 0], Sum::OneWarp), ([0, 4], Sum::OneWarp)] {
        let run = within(global, AddressLimits::Launch([0, 1]))?;
        cases.push(Case { margins, ..case("a bound on a global address", global, run, sum) });
    }
    for (more, sum) in [(-4, Sum::Zero), (-8, Sum::OneWarpOfEachBlock)] {
        let run =
            within(shared, AddressLimits::Shared { start: layout::reserved_shared_bytes(number), more })?;
        cases.push(case("a bound on a shared address", shared, run, sum));
    }
    for (format, index) in [Format::F32, Format::F16, Format::Bf16].into_iter().zip(0..) {
        use gpuinst_sass::Part::{Upper, Whole};
        let holder =
            Holder::Bank { bank: 0, offset: (layout::parameters_at(number) + NUMBERS_AT + 4 * index) as u16 };
        let upper = (format != Format::F32).then_some((Upper, 10.0, Sum::Zero));
        for (part, limit, sum) in
            [(Whole, 100.0, Sum::Zero), (Whole, 10.0, Sum::Threads)].into_iter().chain(upper)
        {
            let bounds =
                vec![Bound { holder, format, part, limit: Limit::MagnitudeBelow(limit), only_if: None }];
            let run = FastPathRun { bounds, ..FastPathRun::default() };
            cases.push(case(&format!("a bound on {format:?}"), global, run, sum));
        }
    }
    Ok(cases)
}

fn warp_ends(kernel: &Kernel) -> Result<Vec<Case>> {
    let pair = kernel.pairs_for_warps(1).context("the kernel has no uniform pair to spare")?[0];
    let case = |probe| {
        let exits = kernel.instructions().iter().filter(|at| at.control() == Control::Exit);
        let warp_end = Some(WarpEnd { pair, calls: exits.map(|at| call(at, probe)).collect() });
        let (name, probing) = ("a probe at a warp's end".into(), Probing { warp_end, ..Probing::default() });
        Case { name, probing, sum: Sum::Warps, counting: Some(WARPS), ..Case::default() }
    };
    Ok([EACH, LEADER].map(case).into())
}
