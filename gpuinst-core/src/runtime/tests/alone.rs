//! Launches that get the GPU to themselves: several passes leave the result of one, and a dump has what it needs.

use gpuinst_results::dump::{self, Dump};
use parking_lot::Mutex;

use super::rig::{CONTEXT, Gpu, Program, number};
use crate::cuda::{self, Stream};
use crate::runtime::allocations::New;
use crate::runtime::alone::passes::{Follower, Turn};
use crate::{AllocationKind, Init, Reach, Result, Starting, Tool};

/// Stores every launch, if it has a reach.
struct First(Option<Reach>);

impl Tool for First {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.allow_dumps();
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.0.into_iter().for_each(|reach| launch.dump(reach));
        Ok(())
    }
}

/// Notes what it hears, with the value that each of its passes starts from.
struct Later {
    gpu: &'static Mutex<Gpu>,
    cell: u64,
    rejects: bool,
    heard: Mutex<Vec<String>>,
}

impl Follower for Later {
    fn take_turn(
        &self,
        Turn { number, .. }: Turn,
        launch: &dyn Fn() -> cuda::Result<()>,
    ) -> cuda::Result<()> {
        self.heard.lock().push(format!("launch {number} from {}", self.gpu.lock().cell(self.cell)));
        if self.rejects { Err(cuda::Error { call: "the launch", name: "no".into() }) } else { launch() }
    }

    fn pass_over(&self, reason: &str, _: Option<&str>) {
        self.heard.lock().push(reason.into());
    }
}

pub fn allocate(program: &Program, kind: AllocationKind, cells: &[u64]) -> u64 {
    let address = program.gpu().allocate();
    (address..).step_by(8).zip(cells).for_each(|(at, &value)| program.gpu().set_cell(at, value));
    program.runtime.after_alloc(CONTEXT, New::of(kind, address, size_of_val(cells) as u64));
    address
}

/// A program whose kernels add 1 to a cell that starts at 40, and two later tools.
fn with_passes(variables: &[(&str, &str)], last_rejects: bool) -> (Program, [&'static Later; 2]) {
    let program = Program::on(Gpu::default(), First(None), variables);
    let (gpu, cell) = (program.driver.gpu, allocate(&program, AllocationKind::Plain, &[40]));
    program.gpu().updated.push(cell);
    let later = [false, last_rejects]
        .map(|rejects| &*Box::leak(Box::new(Later { gpu, cell, rejects, heard: Mutex::default() })));
    program.runtime.party().gather(later.iter().map(|&it| it as &dyn Follower).collect());
    (program, later)
}

#[track_caller]
fn assert_heard(program: &Program, later: [&Later; 2], heard: &[&str], runs: usize, value: u64) {
    later.iter().for_each(|it| assert_eq!(*it.heard.lock(), heard));
    let gpu = program.gpu();
    assert_eq!((gpu.runs.len(), gpu.cell(later[0].cell)), (runs, value));
}

#[test]
fn each_pass_starts_from_the_same_memory_and_one_result_stays() {
    let (program, later) = with_passes(&[("GPUINST_LAUNCHES", "0,2")], false);
    let allocations = program.gpu().allocations;
    program.launch_each(&["small"; 3]);
    assert_heard(
        &program,
        later,
        &["launch 0 from 40", "not selected by launch number", "launch 2 from 42"],
        7,
        43,
    );
    assert_eq!(program.gpu().allocations, allocations);
    assert_eq!(program.finish().numbers(), [0, 2]);
}

#[test]
fn a_last_pass_that_the_driver_rejects_is_made_up_for() {
    let (program, later) = with_passes(&[], true);
    program.launch_each(&["small"]);
    assert_heard(&program, later, &["launch 0 from 40"], 3, 41);
}

#[test]
fn managed_memory_is_restored_where_pointers_lead() {
    let (program, _) = with_passes(&[], false);
    let [reached, other] = [[1], [1]].map(|cells| allocate(&program, AllocationKind::Managed, &cells));
    // The second stands for memory that a thread of the host writes to.
    program.gpu().updated.extend([reached, other]);
    program.launch("small", Stream::LEGACY, allocate(&program, AllocationKind::Plain, &[0, reached]));
    let gpu = program.gpu();
    assert_eq!([gpu.cell(reached), gpu.cell(other)], [2, 4]);
}

#[test]
fn a_launch_that_cannot_be_run_again_runs_once_and_says_why() {
    let (program, later) = with_passes(&[], false);
    program.launch_each(&["small"]);
    later.iter().for_each(|it| it.heard.lock().clear());
    program.gpu().is_full = true;
    program.launch_each(&["small"]);
    program.gpu().is_full = false;
    let host = allocate(&program, AllocationKind::Pinned, &[0, 0]);
    let inner = allocate(&program, AllocationKind::Pool, &[host + 8]);
    program.launch("small", Stream::LEGACY, allocate(&program, AllocationKind::Plain, &[7, inner]));
    program.replay(program.executable(&[("small", 1)]), Stream::LEGACY);
    program.capture(program.stream(), || program.launch("small", program.stream(), 1));
    program.settle();
    let gate = program.gpu().hold(Stream::LEGACY);
    program.launch_each(&["small"]);
    program.gpu().open(gate);

    let reasons = [
        "the GPU has no room for a copy of the 256 bytes that it can change",
        "it has a pointer to host memory",
        "it is a node of a graph",
        "a stream is being captured",
        "earlier work did not finish",
    ];
    let heard = reasons.map(|reason| format!("it cannot be run again: {reason}"));
    assert_heard(&program, later, &heard.each_ref().map(String::as_str), 8, 46);
    assert_eq!(
        program.finish().notices().iter().filter(|line| line.contains("cannot be run again")).count(),
        5
    );
}

/// The first cell of each region, before and after the launch.
fn dumped(reach: Reach) -> Vec<[u64; 2]> {
    let program = Program::on(Gpu::default(), First(Some(reach)), &[]);
    let last = allocate(&program, AllocationKind::Plain, &[1]);
    allocate(&program, AllocationKind::Plain, &[2]);
    let middle = allocate(&program, AllocationKind::Pinned, &[3, last + 8]);
    let first = allocate(&program, AllocationKind::Mapped, &[4, 0, middle + 3]);
    program.gpu().updated.push(last);
    program.launch("scaled", Stream::LEGACY, first);

    let dump = Dump::open(&dump::find(program.folder()).unwrap()[0]).unwrap();
    assert_eq!(
        (&*dump.manifest.mangled, &dump.manifest.arguments[..]),
        ("scaled", &[first.to_le_bytes().into()][..])
    );
    assert_eq!(dump.cubin, *super::rig::cubins::MAIN);
    assert!(
        dump.manifest.regions.last().is_some_and(|it| it.constant && it.variable.as_deref() == Some("scale"))
    );
    let mut cells = Vec::new();
    let visited = dump.for_each_piece(|_, both| -> Result<()> {
        cells.push(both.map(|bytes| number(&bytes[..8])));
        Ok(())
    });
    visited.unwrap();
    assert_eq!(program.finish().numbers(), [0]);
    cells
}

#[test]
fn a_dump_holds_what_pointers_lead_to_or_everything() {
    assert_eq!(dumped(Reach::Pointers), [[1, 2], [3, 3], [4, 4], [0, 0]]);
    assert_eq!(dumped(Reach::All), [[1, 2], [2, 2], [3, 3], [4, 4], [0, 0]]);
}

#[test]
fn a_node_of_a_graph_is_not_stored() {
    let program = Program::on(Gpu::default(), First(Some(Reach::All)), &[]);
    program.replay(program.executable(&[("small", 1)]), Stream::LEGACY);
    assert_eq!(program.finish().skipped(), [("it cannot be stored: it is a node of a graph", 1)]);
}
