//! The NVTX ranges that are open: those that a thread has pushed, and those that the process has started. PyTorch's
//! operators count as ranges too, where they are followed.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuinst_results::{Caller, record};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Of each kind. A program that never closes its ranges loses the oldest.
const MOST_OPEN: usize = 64;
const MOST_KNOWN: usize = 1024;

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

/// The operators that a thread is in. Most launch nothing, so entering one only copies its name.
struct Operators {
    /// The id of each, and where its name starts.
    open: Vec<(usize, usize)>,
    /// Each ends with a zero.
    names: Vec<u8>,
}

impl Operators {
    fn names(&self) -> impl Iterator<Item = String> {
        self.names
            .split(|&byte| byte == 0)
            .take(self.open.len())
            .map(|name| String::from_utf8_lossy(name).into())
    }
}

struct Pushed {
    /// By domain.
    open: Open,
    operators: Operators,
    /// What [`open`] has given since the ranges last changed, by the names of the operators.
    known: FxHashMap<Vec<u8>, Option<Arc<Caller>>>,
    /// The value of [`CHANGES`] for which that holds.
    changes: u64,
}

thread_local! {
    static PUSHED: RefCell<Pushed> = const {
        let operators = Operators { open: Vec::new(), names: Vec::new() };
        let known = FxHashMap::with_hasher(FxBuildHasher);
        RefCell::new(Pushed { open: Open(Vec::new()), operators, known, changes: 0 })
    };
}
static STARTED: Mutex<Open> = Mutex::new(Open(Vec::new()));
/// Goes up with each change to [`STARTED`].
static CHANGES: AtomicU64 = AtomicU64::new(0);

fn change_pushed(change: impl FnOnce(&mut Pushed)) {
    // A thread that is ending has no ranges.
    let _ = PUSHED.try_with(|pushed| change(&mut pushed.borrow_mut()));
}

fn change_ranges(change: impl FnOnce(&mut Open)) {
    change_pushed(|Pushed { open, known, .. }| {
        change(open);
        known.clear();
    });
}

pub fn push(domain: u64, name: &str) {
    change_ranges(|open| open.add(domain, name));
}

/// Each domain has a stack of its own.
pub fn pop(domain: u64) {
    change_ranges(|open| open.close(domain));
}

/// Gives the number of operators around it.
pub fn enter_operator(id: usize, name: &[u8]) -> usize {
    let mut depth = MOST_OPEN;
    change_pushed(|Pushed { operators, .. }| {
        depth = operators.open.len();
        if depth < MOST_OPEN {
            operators.open.push((id, operators.names.len()));
            operators.names.extend(name);
            operators.names.push(0);
        }
    });
    depth
}

pub fn is_in_operator() -> bool {
    PUSHED.try_with(|pushed| !pushed.borrow().operators.open.is_empty()).unwrap_or(false)
}

pub fn leave_operator(id: usize) {
    change_pushed(|Pushed { operators, .. }| {
        if let Some(index) = operators.open.iter().rposition(|operator| operator.0 == id) {
            operators.names.truncate(operators.open[index].1);
            operators.open.truncate(index);
        }
    });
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

/// The process's ranges, this thread's, and then its operators, or `None` if there are none.
pub fn open() -> Option<Arc<Caller>> {
    let changes = CHANGES.load(Ordering::Acquire);
    let look = |pushed: &RefCell<Pushed>| {
        let Pushed { open, operators, known, changes: known_at } = &mut *pushed.borrow_mut();
        if std::mem::replace(known_at, changes) != changes || known.len() == MOST_KNOWN {
            known.clear();
        }
        if let Some(caller) = known.get(&operators.names) {
            return caller.clone();
        }
        let mut ranges = Vec::from_iter(STARTED.lock().0.iter().chain(&open.0).map(|range| range.1.clone()));
        // Under `emit_nvtx` an operator has a range already, which may give its shapes too.
        let is_new = |name: &String| !open.0.iter().any(|range| range.1.split(", ").next() == Some(name));
        ranges.extend(operators.names().filter(is_new));
        let caller = (!ranges.is_empty()).then(|| Arc::new(record!(Caller { ranges, stack: Vec::new() })));
        known.insert(operators.names.clone(), caller.clone());
        caller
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
    fn operators_lie_within_the_ranges_unless_they_have_one() {
        push(0, "step");
        enter_operator(1, b"aten::linear");
        enter_operator(2, b"aten::t");
        leave_operator(2);
        enter_operator(2, b"aten::addmm");
        assert_eq!(open().unwrap().ranges, ["step", "aten::linear", "aten::addmm"]);
        leave_operator(1);
        enter_operator(3, b"aten::mm");
        push(0, "aten::mm, seq = 4, sizes = [[2]]");
        leave_operator(9);
        assert_eq!(open().unwrap().ranges, ["step", "aten::mm, sizes = [[2]]"]);
        assert_eq!(sequence_numbers(), [4]);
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
