//! The line of the user's own Python code that a launch belongs to.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use gpuinst_api::internal::Line;
use gpuinst_cuda::pytorch::{self, Within};
use parking_lot::Mutex;

use super::python::is_users;
use super::reading;
use crate::bounded_map::BoundedMap;

/// The line of each operator of the forward pass, by its sequence number.
static FORWARD: LazyLock<Mutex<BoundedMap<u64, Arc<str>, { 1 << 16 }>>> = LazyLock::new(Mutex::default);

/// The innermost of `frames` that is the user's. PyTorch's backward pass has none, and gets the line of its operator in
/// the forward pass. `sequence_numbers` are those of the open ranges, the outermost first.
pub fn of_user(frames: &[String], sequence_numbers: &[u64]) -> Option<String> {
    let Some(line) = frames.iter().find(|frame| is_users(frame)) else {
        // The operators within a backward function have numbers of their own thread, which mean nothing.
        return FORWARD.lock().get(*sequence_numbers.first()?).map(|line| line.to_string());
    };
    sequence_numbers.iter().for_each(|&number| FORWARD.lock().insert(number, line.as_str().into()));
    Some(line.clone())
}

type Awaited = Arc<OnceLock<Option<Arc<str>>>>;

thread_local! {
    /// What the launches of this thread's operator have been given. Leaked, so that it has no destructor: programs run
    /// operators from their own destructors.
    static AWAITED: &'static Cell<Option<Awaited>> = Box::leak(Box::default());
}

/// The same line for what this thread is doing now, at a small part of the cost of all the frames.
pub fn line_here() -> Line {
    match pytorch::within() {
        Within::Nothing => Line::Known(reading::line()),
        Within::Backward(number) => Line::Known(number.and_then(|number| FORWARD.lock().get(number))),
        Within::Operator => AWAITED.with(|awaited| {
            let line = awaited.take().unwrap_or_default();
            awaited.set(Some(line.clone()));
            Line::Later(line)
        }),
    }
}

/// An outermost operator has ended, which has given these sequence numbers to nodes of the backward graph.
pub fn operator_ended(numbers: Range<u64>) {
    let awaited = AWAITED.with(|awaited| awaited.take());
    if awaited.is_none() && numbers.is_empty() || gpuinst_os::is_forked() {
        return;
    }
    let line = reading::line_between_operators();
    for (number, line) in numbers.zip(line.iter().cycle()) {
        FORWARD.lock().insert(number, line.clone());
    }
    awaited.into_iter().for_each(|awaited| _ = awaited.set(line.clone()));
}

#[cfg(test)]
mod tests {
    use super::of_user;

    #[test]
    fn a_backward_launch_gets_the_users_line_in_the_forward_pass() {
        let frames = [
            "Linear.forward (/venv/lib/python3.12/site-packages/torch/nn/modules/linear.py:134)",
            "inner (/usr/lib/python3.12/contextlib.py:81)",
            "Block.forward (/home/ada/model.py:31)",
            "<module> (train.py:9)",
        ]
        .map(String::from);
        let line = Some("Block.forward (/home/ada/model.py:31)".into());
        assert_eq!(of_user(&frames, &[700, 701]), line);
        assert_eq!(of_user(&frames[3..], &[702]), Some("<module> (train.py:9)".into()));
        assert_eq!(of_user(&[], &[701, 702]), line);
        assert_eq!(of_user(&frames[..2], &[703]), None);
        assert_eq!(of_user(&[], &[]), None);
    }
}
