//! The NVTX ranges that are open: those that a thread has pushed, and those that the process has started.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuinst_results::{Caller, record};
use parking_lot::Mutex;

/// Of each kind. A program that never closes its ranges loses the oldest.
const MOST_OPEN: usize = 64;

/// Ranges with the numbers by which they are closed and their sequence numbers, the oldest first.
struct Open(Vec<(u64, String, Option<u64>)>);

impl Open {
    fn add(&mut self, number: u64, name: &str) {
        if self.0.len() == MOST_OPEN {
            self.0.remove(0);
        }
        self.0.push((number, without_running_numbers(name), sequence_number(name)));
    }

    fn close(&mut self, number: u64) {
        if let Some(index) = self.0.iter().rposition(|range| range.0 == number) {
            self.0.remove(index);
        }
    }
}

struct Pushed {
    /// By domain.
    open: Open,
    /// What [`open`] gave last, with the value of [`CHANGES`] for which it holds.
    known: Option<(u64, Option<Arc<Caller>>)>,
}

thread_local! {
    static PUSHED: RefCell<Pushed> = const { RefCell::new(Pushed { open: Open(Vec::new()), known: None }) };
}
static STARTED: Mutex<Open> = Mutex::new(Open(Vec::new()));
/// Goes up with each change to [`STARTED`].
static CHANGES: AtomicU64 = AtomicU64::new(0);

fn change_pushed(change: impl FnOnce(&mut Open)) {
    // A thread that is ending has no ranges.
    let _ = PUSHED.try_with(|pushed| {
        let pushed = &mut *pushed.borrow_mut();
        change(&mut pushed.open);
        pushed.known = None;
    });
}

pub fn push(domain: u64, name: &str) {
    change_pushed(|open| open.add(domain, name));
}

/// Each domain has a stack of its own.
pub fn pop(domain: u64) {
    change_pushed(|open| open.close(domain));
}

/// Opens a range for all threads, and gives its id.
pub fn start(name: &str) -> u64 {
    let mut started = STARTED.lock();
    let id = CHANGES.fetch_add(1, Ordering::Release) + 1;
    started.add(id, name);
    id
}

pub fn end(id: u64) {
    let mut started = STARTED.lock();
    CHANGES.fetch_add(1, Ordering::Release);
    started.close(id);
}

/// The process's ranges and then this thread's, or `None` if there are none.
pub fn open() -> Option<Arc<Caller>> {
    let changes = CHANGES.load(Ordering::Acquire);
    let look = |pushed: &RefCell<Pushed>| {
        let Pushed { open, known } = &mut *pushed.borrow_mut();
        known.take_if(|known| known.0 != changes);
        let gather = || {
            let ranges = Vec::from_iter(STARTED.lock().0.iter().chain(&open.0).map(|range| range.1.clone()));
            (changes, (!ranges.is_empty()).then(|| Arc::new(record!(Caller { ranges, stack: Vec::new() }))))
        };
        known.get_or_insert_with(gather).1.clone()
    };
    PUSHED.try_with(look).ok().flatten()
}

/// Those of this thread's ranges, the outermost first. PyTorch's `emit_nvtx` gives the range of a backward function the
/// number that the operator had in the forward pass.
pub fn sequence_numbers() -> Vec<u64> {
    PUSHED
        .try_with(|pushed| pushed.borrow().open.0.iter().filter_map(|range| range.2).collect())
        .unwrap_or_default()
}

fn sequence_number(name: &str) -> Option<u64> {
    name.split(", ").find_map(|part| part.strip_prefix("seq = ")?.parse().ok())
}

/// PyTorch's `emit_nvtx` numbers each call of an operator, which would make every range a different one.
fn without_running_numbers(name: &str) -> String {
    let is_counter = |part: &str| {
        let number = ["seq = ", "op_id = "].iter().find_map(|label| part.strip_prefix(label));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let name = name.split(", input_op_ids = ").next().unwrap_or(name);
    Vec::from_iter(name.split(", ").filter(|part| !is_counter(part))).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pytorchs_numbers_are_left_out_and_its_shapes_are_kept() {
        for (given, kept) in [
            ("aten::mm, seq = 17, op_id = 204", "aten::mm"),
            (
                "aten::mm, op_id = 9, sizes = [[2, 3], []], input_op_ids = [(7,0), (0,-1)]",
                "aten::mm, sizes = [[2, 3], []]",
            ),
            ("step 3, seq = long", "step 3, seq = long"),
        ] {
            assert_eq!(without_running_numbers(given), kept);
        }
    }

    #[test]
    fn ranges_that_are_never_popped_give_way_to_later_ones() {
        (0..100).for_each(|step| push(0, &step.to_string()));
        pop(0);
        assert_eq!(open().unwrap().ranges, Vec::from_iter((36..99).map(|step| step.to_string())));
        (0..99).for_each(|_| pop(0));
        assert_eq!(open(), None);
    }
}
