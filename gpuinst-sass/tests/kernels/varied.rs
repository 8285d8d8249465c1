//! Plans that reach every kind of added code in any kernel.

use crate::listings::address_bound;
use gpuinst_sass::probing::{Argument, Assignment, Call, Probing, Side};
use gpuinst_sass::{Bound, FastPathRun, Format, Holder, Limit, Part, Register, Strategy, Unit};
use gpuinst_sass::{Control, Counting, Instruction, Kernel};

use crate::plans::{Plan, call};

/// Each plan with its name.
pub fn every_kind(kernel: &Kernel) -> Vec<(String, Plan)> {
    let mut derived = Plan { strategy: Strategy::Derived, has_addresses: true, ..Plan::default() };
    derived.count_all(kernel, Counting::default());
    let mut plans = vec![("an even profile".into(), derived)];
    for strategy in [Strategy::Fastest, Strategy::Direct, Strategy::Spill] {
        let mut add = |name: &str, fill: &dyn Fn(&mut Plan)| {
            let mut plan = Plan { strategy, has_addresses: true, ..Plan::default() };
            fill(&mut plan);
            plans.push((format!("{name}, {strategy:?}"), plan));
        };
        let counting = |unit, exclude_predicated_off| Counting { unit, exclude_predicated_off };
        add("warps", &|plan| plan.count_all(kernel, Counting::default()));
        add("threads", &|plan| plan.count_all(kernel, counting(Unit::Threads, false)));
        add("guards", &|plan| {
            plan.count_all(kernel, counting(Unit::Warps, true));
            plan.count_all(kernel, counting(Unit::Threads, true));
        });
        add("simplified probes", &|plan| {
            let at = |id: usize| call(id, Side::Before, ["counting", "counting", "weighing"][id % 3]);
            let starts = kernel.blocks().iter().map(|block| block.ids.start);
            plan.probing.calls = starts.chain((0..kernel.instructions().len()).step_by(5)).map(at).collect();
        });
        if strategy == Strategy::Direct {
            continue;
        }
        for seed in (0..4).filter(|_| strategy == Strategy::Fastest) {
            add(&format!("profile {seed}"), &|plan| {
                plan.count_all(kernel, Counting::default());
                plan.profile = Some(made_up_profile(kernel, seed));
            });
        }
        add("inlined probes", &|plan| {
            plan.count_all(kernel, Counting::default());
            plan.probing.calls = varied_calls(kernel, 3, &["short", "tiny", "looping"]);
        });
        add("called probes", &|plan| {
            plan.probing.calls = varied_calls(kernel, 37, &["long", "dividing", "calling"]);
        });
        add("fast paths", &|plan| fast_paths(kernel, &mut plan.probing));
        add("warp ends", &|plan| {
            plan.count_all(kernel, counting(Unit::Threads, false));
            plan.at_warp_end(kernel, "looping");
        });
        add("warp ends without saves", &|plan| _ = plan.at_warp_end(kernel, "saving"));
        add("removals", &|plan| {
            let is_store = |at: &&Instruction| at.opcode().as_str().starts_with("ST");
            plan.probing.removed = kernel.instructions().iter().filter(is_store).map(|at| at.id()).collect();
            plan.probing.calls =
                plan.probing.removed.iter().map(|&id| call(id, Side::Before, "tiny")).collect();
        });
    }
    plans
}

/// The counts of the blocks after some warps have each taken a random way through `kernel`. The greater `seed` is, the
/// more the ways differ.
fn made_up_profile(kernel: &Kernel, seed: usize) -> Vec<u64> {
    let (mut counts, mut random) = (vec![0; kernel.blocks().len()], seed);
    for _ in 0..1 << (2 * seed) {
        let mut next = Some(0);
        for _ in 0..2000 {
            let Some(block) = next else { break };
            counts[block] += 1;
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let successors = kernel.successors(block);
            next = successors.get((random >> 40) % successors.len().max(1)).copied();
        }
    }
    counts
}

/// Whether a probe or a bound may name the registers of `kernel` anywhere. `wgmma` and `setmaxnreg` forbid that.
fn owns_its_registers(kernel: &Kernel) -> bool {
    let restricts = |opcode: &str| ["GMMA", "USETMAXREG", "COLLECTIVE"].iter().any(|it| opcode.contains(it));
    !kernel.instructions().iter().any(|at| restricts(at.opcode().as_str()))
}

/// A call at every `step`th instruction, with arguments, conditions and results that are taken from it.
fn varied_calls(kernel: &Kernel, step: usize, probes: &[&str]) -> Vec<Call> {
    let (may_name, stack_pointer) =
        (owns_its_registers(kernel), (!kernel.is_hand_written()).then_some(Register::General(1)));
    let make = |(turn, at): (usize, &Instruction)| {
        let side = if turn % 4 == 1 && at.control() == Control::Next { Side::After } else { Side::Before };
        let side = if at.id() == 0 { Side::Entry } else { side };
        let mut call = call(at.id(), side, probes[turn % probes.len()]);
        if !may_name || side == Side::Entry {
            return call;
        }
        let named = Vec::from_iter((at.reads() | at.writes()).iter().filter(|&it| Some(it) != stack_pointer));
        let address = at.accesses().first().and_then(|access| access.address);
        call.arguments[0] = match address {
            Some(address) => Argument::Address(0, address),
            None if turn % 2 == 0 => Argument::List(named.iter().copied().take(4).collect()),
            None => Argument::Launch64(0, 8),
        };
        call.arguments[1] = match turn % 5 {
            0 => Argument::Holds(at.conditions()),
            // A call through a pointer needs one dead predicate.
            1 if kernel.routines().len() == 1 => Argument::Predicates,
            2 => Argument::Bank { bank: 0, offset: 8 },
            _ => named.last().map_or(Argument::Launch32(0), |&register| Argument::Register(register)),
        };
        call.only_if = if turn % 7 < 3 { at.conditions() } else { Vec::new() };
        let is_assigned = |it: &Register| side == Side::After && named.contains(it);
        let result = at.writes().iter().find(is_assigned);
        Call { result: result.map(|register| Assignment { register, is_pair: false }), ..call }
    };
    kernel.instructions().iter().step_by(step).enumerate().map(make).collect()
}

/// Runs of three instructions with calls, which are skipped if their sources are small or a probe says so.
fn fast_paths(kernel: &Kernel, probing: &mut Probing) {
    let blocks = kernel.blocks().iter().map(|block| &kernel.instructions()[block.ids.clone()]);
    let runs = blocks.flat_map(|block| block.chunks_exact(9)).map(|chunk| &chunk[..3]);
    let may_name = owns_its_registers(kernel);
    for (turn, run) in runs.filter(|run| run.iter().all(Instruction::can_be_doubled)).enumerate() {
        let (first, last) = (run[0].id(), run[2].id());
        let sources = run[0].reads().iter().filter(|it| may_name && !it.is_predicate()).take(3);
        let holders = sources.map(Holder::Register).chain([Holder::Bank { bank: 0, offset: 8 }]);
        let format = [Format::F32, Format::F16, Format::F64][turn % 3];
        let only_if = run[0].guard().filter(|guard| may_name && !guard.predicate.is_uniform());
        let bound = |holder| Bound { holder, format, part: Part::Whole, limit: Limit::Below(9.0), only_if };
        probing.calls.extend(run.iter().map(|at| call(at.id(), Side::Before, "tiny")));
        probing.fast_paths.push(match turn % 4 {
            3 => FastPathRun {
                first,
                last,
                tests: vec![call(first, Side::Before, "tiny")],
                ..Default::default()
            },
            _ => FastPathRun { first, last, bounds: holders.map(bound).collect(), ..Default::default() },
        });
    }
    let taken = Vec::from_iter(probing.fast_paths.iter().map(|it| it.first..=it.last));
    let rest =
        kernel.instructions().iter().filter(|it| may_name && !taken.iter().any(|run| run.contains(&it.id())));
    for (at, bound) in rest.filter_map(|at| Some((at, address_bound(at)?))).step_by(3) {
        probing.calls.push(call(at.id(), Side::Before, "tiny"));
        probing.fast_paths.push(FastPathRun {
            first: at.id(),
            last: at.id(),
            addresses: vec![bound],
            ..Default::default()
        });
    }
    probing.fast_paths.sort_by_key(|it| it.first);
}
