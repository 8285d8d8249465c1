//! A call to a probe, as the functions that `gpuinst-build` generates make it.

use std::marker::PhantomData;

use gpuinst_sass::Register;

use crate::arg::{Lowered, Scalar, Source};

/// The compiled probes of one crate.
#[doc(hidden)]
#[derive(Debug)]
pub struct ProbeLibrary {
    /// The same probes for each architecture, and under several limits on their registers, the most generous first.
    /// Each has the number of its architecture.
    pub cubins: &'static [(u32, &'static [u8])],
    /// `None` if they were built without NVBit.
    pub nvbit: Option<NvbitProbes>,
}

/// The probes of one crate, in wrappers that NVBit can call.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct NvbitProbes {
    /// The code.
    pub fatbin: &'static [u8],
    /// The number in `sm_90`, for each cubin in it.
    pub architectures: &'static [u32],
    /// A wrapper's name is this followed by its probe's.
    pub prefix: &'static str,
}

#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Probe {
    pub library: &'static ProbeLibrary,
    pub name: &'static str,
}

impl PartialEq for Probe {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.library, other.library) && self.name == other.name
    }
}

/// A probe with its arguments, ready to be given a place in a [`Plan`](crate::Plan). `R` is what the
/// probe returns, which must be [assigned](Self::assign) first.
#[derive(Clone, Debug)]
#[must_use = "a call does nothing until a plan gives it a place"]
pub struct Call<R = ()> {
    pub(crate) probe: Probe,
    pub(crate) arguments: Vec<Source>,
    pub(crate) if_guard: bool,
    pub(crate) also_if: Option<Condition>,
    pub(crate) result: Option<(Register, Returned)>,
    pub(crate) returns: PhantomData<fn() -> R>,
}

/// What must hold beside the guard.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    TakesPart(usize),
    Taken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returned {
    Flag,
    Word,
    Wide,
}

impl<R> Call<R> {
    #[doc(hidden)]
    pub fn new(library: &'static ProbeLibrary, name: &'static str, arguments: Vec<Lowered>) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.0).collect();
        let probe = Probe { library, name };
        Self { probe, arguments, if_guard: false, also_if: None, result: None, returns: PhantomData }
    }

    /// Has only the threads whose guard holds make the call. Otherwise all active threads do.
    pub fn if_guard(self) -> Self {
        Self { if_guard: true, ..self }
    }

    /// Has only the threads that [take part](crate::arg::takes_part) in the access with this index make the call.
    pub fn if_takes_part(self, index: usize) -> Self {
        Self { also_if: Some(Condition::TakesPart(index)), ..self.if_guard() }
    }

    /// Has only the threads that [take](crate::arg::taken) the branch, call, return or exit make the call.
    pub fn if_taken(self) -> Self {
        Self { also_if: Some(Condition::Taken), ..self.if_guard() }
    }
}

impl<R: Scalar> Call<R> {
    /// Writes what the probe returns to the program's `register`: a `bool` to a predicate, 32 bits to
    /// a general or uniform register, and 64 bits to that and the next. For a uniform register or
    /// predicate, all the threads that make the call must return the same.
    pub fn assign(self, register: Register) -> Call {
        let returned = match size_of::<R>() {
            1 => Returned::Flag,
            4 => Returned::Word,
            _ => Returned::Wide,
        };
        let Self { probe, arguments, if_guard, also_if, .. } = self;
        Call { probe, arguments, if_guard, also_if, result: Some((register, returned)), returns: PhantomData }
    }
}
