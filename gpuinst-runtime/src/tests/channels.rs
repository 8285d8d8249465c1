//! Records from kernels that are still running, through a channel of the least size.

use gpuinst_api::{
    Call, Channel, Finished, Function, Init, NvbitProbes, Output, Plan, ProbeLibrary, Records, Result,
    Starting, Tool,
};
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::rig::{Gpu, ONE_WARP, Program, Work};
use gpuinst_api::arg::Arg;
use gpuinst_cuda::{Shape, Stream};

const FOUR_BY_TWO: Shape = Shape { grid: [4, 1, 1], block: [64, 1, 1], ..ONE_WARP };
const PANIC: u64 = u64::MAX;

/// By launch, block and warp: each record, followed by its lanes.
type Heard = BTreeMap<(u64, u32, u32), Vec<Vec<u64>>>;

#[derive(Default)]
struct Listener {
    channel: Channel<u64>,
    heard: Arc<Mutex<Heard>>,
    reuses_choices: bool,
    offers: Arc<Mutex<Vec<u64>>>,
}

impl Tool for Listener {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.open_channel(&self.channel).bytes(16 << 10).readers(2);
        if self.reuses_choices {
            init.reuse_choices();
        }
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.offers.lock().push(launch.number());
        Ok(())
    }

    fn at_records(&self, records: &Records) -> Result<()> {
        for record in records.of(&self.channel) {
            assert!(record.value != PANIC, "as asked");
            let (key, cells) =
                ((records.number(), record.block, record.warp), [&[record.value], record.lanes()]);
            self.heard.lock().entry(key).or_default().push(cells.concat());
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let heard =
            self.heard.lock().iter().filter(|it| it.0.0 == launch.number()).map(|it| it.1.len() as u64).sum();
        out.histogram("records", [("heard", heard), ("received", launch.delivery(&self.channel).received)])
    }
}

/// A program with a launch on each of so many streams, which finish when `finish` is called.
fn running(streams: usize) -> (Program, Arc<Mutex<Heard>>, impl Fn(&Program)) {
    let tool = Listener::default();
    let (heard, program) = (tool.heard.clone(), Program::with_tool(tool));
    program.launch_each(&["small"]);
    program.settle();
    let start = |_| {
        let stream = program.stream();
        let gate = program.gpu().hold(stream);
        program.launch_kernel(program.kernel("small"), FOUR_BY_TWO, stream, 8);
        gate
    };
    let gates: Vec<_> = (0..streams).map(start).collect();
    (program, heard, move |program: &Program| gates.iter().for_each(|&gate| program.gpu().open(gate)))
}

/// Records of one to seven cells, which fill the rings many times over.
fn numbered(count: u64) -> Vec<Vec<u64>> {
    (0..count).map(|number| (0..=number % 7).map(|part| number << 8 | part).collect()).collect()
}

#[test]
fn each_warps_records_come_in_order_and_before_its_launchs_result() {
    let (program, heard, finish) = running(2);
    let warps = [(1, 0, 0), (1, 0, 1), (1, 3, 1), (2, 0, 0), (2, 1, 0)];
    std::thread::scope(|scope| {
        for (launch, block, index) in warps {
            let warp = program.warp(launch + 1, block, index);
            scope.spawn(move || numbered(3000).iter().for_each(|cells| warp.send(cells)));
        }
    });
    finish(&program);
    let outcome = program.finish();
    assert!(*heard.lock() == Heard::from(warps.map(|warp| (warp, numbered(3000)))));
    let counts =
        outcome.launches.iter().flat_map(|it| &it.tables[0].rows).map(|row| row[1].number().unwrap());
    assert_eq!(Vec::from_iter(counts), [0, 0, 9000, 9000, 6000, 6000]);
}

#[test]
fn the_records_of_replays_that_wait_together_find_their_launches_and_no_node_is_set() {
    for reuses_choices in [false, true] {
        let tool = Listener { reuses_choices, ..Listener::default() };
        let (heard, offers, program) = (tool.heard.clone(), tool.offers.clone(), Program::with_tool(tool));
        let exec = program.executable(&[("small", 1), ("large", 1)]);
        program.replay(exec, Stream::LEGACY);
        program.settle();
        let gate = program.gpu().hold(Stream::LEGACY);
        let set = program.gpu().set_nodes.len();
        (0..2).for_each(|_| program.replay(exec, Stream::LEGACY));
        assert_eq!(program.gpu().set_nodes.len(), set);
        // Each replay writes the ids of its two nodes, which fill one cell.
        let ids_of = |work: &Work| if let Work::Write { cells, .. } = work { Some(cells[0]) } else { None };
        let cells = Vec::from_iter(program.gpu().queue(Stream::LEGACY).work.iter().filter_map(ids_of));
        let sends =
            [(cells[0] >> 32, 3), (cells[1] & 0xffff_ffff, 4), (cells[1] >> 32, 5), (cells[1] >> 32, 5)];
        sends.into_iter().for_each(|(id, launch)| program.warp(id, 0, 0).send(&[launch]));
        program.gpu().open(gate);

        let outcome = program.finish();
        let expected =
            [(3, 1), (4, 1), (5, 2)].map(|(launch, times)| ((launch, 0, 0), vec![vec![launch]; times]));
        assert_eq!(*heard.lock(), Heard::from(expected));
        let received = outcome.launches.iter().map(|it| it.tables[0].rows[1][1].number().unwrap());
        assert_eq!(Vec::from_iter(received), [0, 0, 0, 1, 1, 2]);
        assert_eq!(*offers.lock(), Vec::from_iter(0..if reuses_choices { 2 } else { 6 }));
    }
}

#[test]
fn writers_go_on_after_the_reader_has_panicked() {
    let (program, heard, finish) = running(1);
    program.warp(2, 0, 0).send(&[PANIC]);
    numbered(3000).iter().for_each(|cells| program.warp(2, 0, 0).send(cells));
    finish(&program);
    let outcome = program.finish();
    assert!(outcome.notices()[0].contains("in at_records, panicked"), "{}", outcome.printed);
    assert_eq!((outcome.lost(), heard.lock().len()), (vec![("the tool was switched off", 1)], 0));
}

#[test]
fn whole_records_behind_those_that_a_fault_has_torn_are_passed_on() {
    let (program, heard, _) = running(1);
    let warp = program.warp(2, 2, 1);
    for (number, left_out) in (10..).zip([0b000, 0b111, 0b000, 0b001, 0b000, 0b100, 0b000, 0b010]) {
        warp.send_all_but(&[number, 0], |index| left_out >> index & 1 == 1);
    }
    program.gpu().has_faulted = true;
    assert_eq!(program.finish().lost().len(), 1);
    assert_eq!(
        *heard.lock(),
        Heard::from([((1, 2, 1), [10, 12, 14, 16].map(|number| vec![number, 0]).into())])
    );
}

#[test]
fn a_record_that_is_never_finished_does_not_hold_up_the_kernel() {
    let (program, _, finish) = running(1);
    program.warp(2, 0, 0).send_all_but(&[1], |_| true);
    numbered(3000).iter().for_each(|cells| program.warp(2, 0, 1).send(cells));
    finish(&program);
    let outcome = program.finish();
    assert!(outcome.notices()[0].starts_with("a warp has not finished its record"), "{}", outcome.printed);
}

#[test]
fn records_of_a_launch_that_is_over_reach_nobody() {
    let (program, heard, finish) = running(1);
    program.warp(1, 0, 0).send(&[5]);
    finish(&program);
    program.finish();
    assert!(heard.lock().is_empty());
}

#[test]
fn a_grid_whose_blocks_cannot_be_numbered_runs_unchanged() {
    let (program, ..) = running(0);
    let huge = Shape { grid: [1 << 30, 4, 1], ..ONE_WARP };
    program.launch_kernel(program.kernel("small"), huge, Stream::LEGACY, 1);
    assert!(program.finish().skipped()[0].0.starts_with("its grid has 2^32 blocks"));
}

#[test]
fn a_probe_gets_its_launchs_handle_if_the_channel_is_open() {
    static PROBES: ProbeLibrary = ProbeLibrary {
        cubins: &[],
        nvbit: Some(NvbitProbes { fatbin: &[], architectures: &[90], prefix: "" }),
    };
    struct Passes(Channel<u64>, bool);
    impl Tool for Passes {
        fn at_init(&mut self, init: &mut Init) -> Result<()> {
            self.1.then(|| init.open_channel(&self.0).bytes(0));
            Ok(())
        }

        fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
            plan.at_entry(function, Call::new(&PROBES, "add", vec![self.0.lower(), 8_u64.lower()]));
            Ok(())
        }
    }
    let start = |opens| {
        Program::on(Gpu::default(), Passes(Channel::default(), opens), &[("GPUINST_ENGINE", "nvbit")])
    };
    let (open, closed) = (start(true), start(false));
    [&open, &closed].iter().for_each(|program| program.launch_each(&["small"]));
    assert!(closed.finish().notices()[0].contains("was not opened in at_init"));

    let (gate, handle) = (open.gpu().hold(Stream::LEGACY), open.warp(2, 0, 0).handle());
    open.launch_each(&["small"]);
    let has_it = |work: &Work| matches!(work, Work::Write { cells, .. } if cells.contains(&handle));
    assert!(open.gpu().queue(Stream::LEGACY).work.iter().any(has_it));
    open.gpu().open(gate);
    open.finish();
}
