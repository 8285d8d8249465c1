//! Each launch gets its own counts.

use gpuinst_results::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuinst_results::{LaunchRecord, record};

use super::rig::cubins::length;
use super::rig::{CountAll, ONE_WARP, Program};
use crate::context::POOL_BYTES;
use gpuinst_api::{Finished, Function, Init, Output, Plan, Result, Tool};
use gpuinst_cuda::{Shape, Stream};
use gpuinst_sass::Opcode;

/// Enough warps for a launch to get all the 256 sets that it can have.
const WIDE: Shape = Shape { grid: [64, 16, 2], block: [128, 2, 1], shared_bytes: 48 };
const WIDE_WARPS: u64 = 64 * 16 * 2 * 8;

#[test]
fn a_result_is_stored_and_printed_with_its_kernel_and_shape() {
    let program = Program::start(&[]);
    program.launch_kernel(program.kernel("large"), WIDE, Stream::LEGACY, 5 << 32);
    let outcome = program.finish();

    let total = (5 << 32) * length("large");
    let [launch] = &outcome.launches[..] else { panic!("{}", outcome.printed) };
    let Shape { grid, block, shared_bytes } = WIDE;
    let instructions = Some(total);
    assert_eq!(launch.record, record!(LaunchRecord { device: 3, grid, block, shared_bytes, instructions }));
    assert_eq!(launch.name, "large");
    assert_eq!(launch.tables[0].rows, [[Cell::from("large"), total.into()]]);
    assert!(outcome.printed.starts_with("launch 0: large\n  grid 64x16x2, block 128x2x1,"));
    assert_eq!(outcome.notices(), [""; 0]);
}

#[test]
fn one_batch_keeps_launches_of_all_sizes_apart() {
    let program = Program::start(&[]);
    program.launch_each(&["small", "large"]);
    let gate = program.gpu().hold(Stream::LEGACY);
    // These make more jobs than one launch of the collector takes.
    let kinds = [("small", ONE_WARP), ("large", ONE_WARP), ("small", WIDE), ("large", WIDE)];
    let mut expected = vec![(0, length("small")), (1, length("large"))];
    for (number, (name, shape)) in (2..200).zip(kinds.into_iter().cycle()) {
        program.launch_kernel(program.kernel(name), shape, Stream::LEGACY, WIDE_WARPS + number);
        expected.push((number, (WIDE_WARPS + number) * length(name)));
    }
    program.gpu().open(gate);
    assert_eq!(program.finish().totals(), expected);
}

#[test]
fn threads_that_launch_at_once_each_get_their_own_results() {
    let program = Program::start(&[]);
    let streams = [Stream::PER_THREAD, Stream::PER_THREAD, Stream::LEGACY, program.stream()];
    std::thread::scope(|scope| {
        for (thread, stream) in (1..).zip(streams) {
            let program = &program;
            scope.spawn(move || {
                (0..200).for_each(|step| program.launch("small", stream, thread * 1000 + step))
            });
        }
    });
    let outcome = program.finish();

    let counts: Vec<u64> = outcome.totals().iter().map(|result| result.1 / length("small")).collect();
    for thread in 1..=4 {
        let own: Vec<u64> = counts.iter().copied().filter(|count| count / 1000 == thread).collect();
        assert_eq!(own, Vec::from_iter(thread * 1000..thread * 1000 + 200));
    }
    assert_eq!(HashSet::<u64>::from_iter(outcome.numbers()), HashSet::from_iter(0..800));
}

#[test]
fn the_pool_is_reused_and_comes_back_zeroed() {
    // A set takes at least a cache line, so these launches need the whole pool and then some.
    let launches = (POOL_BYTES / (256 * 128) + 500) as u64;
    let program = Program::start(&[("GPUINST_FORMAT", "none")]);
    for number in 0..launches {
        program.launch_kernel(program.kernel("small"), WIDE, Stream::LEGACY, WIDE_WARPS + number);
        program.wait_for_all_but(200);
    }
    let outcome = program.finish();

    let places: HashSet<_> = outcome.runs.iter().map(|run| run.counters).collect();
    assert!(places.len() < 500, "{} places", places.len());
    let small = length("small");
    assert_eq!(outcome.totals(), Vec::from_iter((0..launches).map(|n| (n, (WIDE_WARPS + n) * small))));
}

#[test]
fn counts_from_too_few_warps_are_no_result() {
    let program = Program::start(&[]);
    for count in [WIDE_WARPS - 1, WIDE_WARPS] {
        program.launch_kernel(program.kernel("small"), WIDE, Stream::LEGACY, count);
    }
    let outcome = program.finish();
    assert_eq!(outcome.totals(), [(1, WIDE_WARPS * length("small"))]);
    assert_eq!(outcome.lost(), [("not all of its warps ran the instrumented code to its end", 1)]);
}

#[test]
fn sums_by_opcode_are_those_of_the_instructions() {
    struct Both;
    impl Tool for Both {
        fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
            CountAll.instrument_function(function, plan)
        }

        fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
            // Counters are zero in turn, so that opcodes first appear at other places or not at all.
            for step in 2..6 {
                let values = Vec::from_iter((0..launch.values.len() as u64).map(|at| at % step * (at + 7)));
                let counts = Finished { values: &values, ..*launch }.counts();
                for key in [|opcode: Opcode| opcode, Opcode::family] {
                    let mut expected = Vec::<(Opcode, u64)>::new();
                    for (at, count) in counts.iter().filter(|it| it.1 > 0) {
                        match expected.iter_mut().find(|it| it.0 == key(at.opcode())) {
                            Some(sum) => sum.1 += count,
                            None => expected.push((key(at.opcode()), count)),
                        }
                    }
                    assert!(expected.len() > 1);
                    assert_eq!([counts.by_opcode(key), counts.by(|at| key(at.opcode()))], [&expected[..]; 2]);
                }
            }
            CountAll.after_launch(launch, out)
        }
    }
    let program = Program::with_tool(Both);
    program.launch_each(&["busy"]);
    assert_eq!(program.finish().totals(), [(0, length("busy"))]);
}

#[test]
fn launches_with_the_counts_of_a_recent_one_share_its_tables() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    struct Reusing;
    impl Tool for Reusing {
        fn at_init(&mut self, init: &mut Init) -> Result<()> {
            init.reuse_tables();
            Ok(())
        }

        fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
            CountAll.instrument_function(function, plan)
        }

        fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
            CALLS.fetch_add(1, Ordering::Relaxed);
            CountAll.after_launch(launch, out)
        }
    }
    let program = Program::on(Default::default(), Reusing, &[("GPUINST_STRATEGY", "direct")]);
    // The count 1 stays recent throughout, while 2 is given up and comes again.
    let counts = Vec::from_iter((2..20).chain([19, 2]).flat_map(|count| [1, count]));
    let launches = Vec::from_iter(counts.iter().flat_map(|&count| [("small", count), ("large", count)]));
    launches.iter().for_each(|&(name, count)| program.launch(name, Stream::LEGACY, count));
    let outcome = program.finish();
    for (launch, (name, count)) in outcome.launches.iter().zip(&launches) {
        assert_eq!(launch.tables[0].rows, [[name.to_string().into(), (count * length(name)).into()]]);
    }
    assert_eq!((outcome.launches.len(), CALLS.load(Ordering::Relaxed)), (launches.len(), 2 * 20));
}
