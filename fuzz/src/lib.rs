//! Each parser as a function of bytes, with inputs to start from. `docs/testing.md` says how they are run.
//!
//! A target may refuse any input. It must not panic, take long, or ask for much memory.

mod containers;
pub mod flow;
mod instructions;
mod memory;
mod options;
mod stored;
mod toolkit;
mod warp;

/// No input has more than a few MiB.
const LARGEST_ALLOCATION: usize = 64 << 20;

/// A parser, and all that is done with what it gives.
pub struct Target {
    /// Its name for `cargo xtask fuzz`.
    pub name: &'static str,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    exercise: fn(&[u8]) -> Option<()>,
}

/// All of them.
pub static TARGETS: [Target; 9] = [
    Target { name: "fatbin", seeds: containers::fatbins, exercise: containers::fatbin },
    Target { name: "cubin", seeds: containers::cubins, exercise: containers::cubin },
    Target { name: "instructions", seeds: instructions::seeds, exercise: instructions::exercise },
    Target { name: "names", seeds: containers::names, exercise: containers::name },
    Target { name: "flow", seeds: flow::seeds, exercise: flow::exercise },
    Target { name: "results", seeds: stored::results_seeds, exercise: stored::results },
    Target { name: "trace", seeds: stored::trace_seeds, exercise: stored::trace },
    Target { name: "dump", seeds: stored::dump_seeds, exercise: stored::dump },
    Target { name: "options", seeds: options::seeds, exercise: options::exercise },
];

impl Target {
    /// The one of this name. Panics if there is none.
    pub fn named(name: &str) -> &'static Self {
        let names = || Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(", ");
        let found = TARGETS.iter().find(|target| target.name == name);
        found.unwrap_or_else(|| panic!("there is no target {name:?}: choose from {}", names()))
    }

    /// Whether the parser accepts `input`.
    pub fn accepts(&self, input: &[u8]) -> bool {
        let (outcome, largest) = memory::largest_request(|| (self.exercise)(input));
        assert!(largest <= LARGEST_ALLOCATION, "{largest} bytes were allocated at once");
        outcome.is_some()
    }
}
