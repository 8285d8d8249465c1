//! What a probe does at one instruction.

use gpuinst_core::{Arithmetic, Guard, Real, Register, Space};

use crate::answers::Answer;
use crate::classes::{Classes, Encoding};
use crate::gaps::Gap;

/// A check, with the number of the watch whose marks it sets.
#[derive(Clone, Debug)]
pub struct Check {
    pub watch: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Checks a result against its operands.
    Computes {
        arithmetic: Arithmetic,
        /// The sources that are constants.
        fixed: Vec<Option<f64>>,
        /// Whether a result of minus infinity is absorbed by all that uses it.
        may_sink: bool,
        /// For a minimum or maximum, the source that may be infinite in order to leave the other as it is.
        limit: Option<(usize, Classes)>,
    },
    /// The same for an operation whose result cannot be predicted from range bounds.
    Applies { operands: Vec<Real>, result: Real },
    /// Keeps the operands of a call, whose result will be in this place.
    Calls { operands: Vec<Real>, result: Real },
    /// Checks that result, and marks the watch of the call that it returns to. This check's watch is the last of those.
    Returns(Real),
    /// Checks a result of a deferred instruction, of which these classes count.
    Receives(Register, Encoding, Classes),
    /// Notes a library function's constant.
    Answers(Answer),
    /// Notes what a register holds, if the guard is true.
    Passes(Register, Encoding, Guard),
    /// Notes whether an operand is a mask's value.
    Masks(Real),
    /// Notes what is stored. Each of the words has a watch, and `None` stands for one with no such number.
    /// If it `is_summed`, also whether it is large enough to overflow the sum of a bulk reduction.
    Stores { words: Vec<Option<Register>>, encoding: Encoding, bytes: u32, space: Space, is_summed: bool },
    /// Checks an atomic sum by the memory before and after it.
    Adds { words: Vec<Register>, encoding: Encoding },
    /// Notes what a bulk or tensor copy takes out.
    Copies,
    /// Checks the sums of a bulk reduction by the memory before and after it. A tensor's map has its encoding.
    /// Addends in the `unannounced` encodings are always looked at, and others only after a large one was stored.
    AddsTile { encoding: Option<Encoding>, unannounced: Vec<Encoding> },
    /// Notes that something was executed which the tool cannot judge.
    Misses(Gap),
}
