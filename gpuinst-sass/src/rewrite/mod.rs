//! Makes a kernel count what it executes, and call probes. `docs/rewriting.md` explains the method.

mod appendix;
mod constants;
mod converged;
pub(crate) mod counters;
mod counting;
mod edits;
mod fast_paths;
mod flush;
mod hand_written;
mod increment;
mod layout;
mod module;
pub(crate) mod parameter;
mod pointers;
pub(crate) mod probes;
pub mod probing;
pub(crate) mod profile;
pub(crate) mod readout;
pub(crate) mod scratch;
mod stack;
mod storage;
mod tracking;

use once_cell::sync::Lazy;

use self::counters::Counters;
use self::counting::Placed;
use self::edits::Edits;
use self::increment::CounterCode;
use self::parameter::{InBank, Parameter};
use self::probes::{Calls, ProbeCode};
use self::probing::{Argument, Probing};
use self::readout::Readout;
use self::scratch::{Scratch, Strategy};
use self::storage::Storage;
use self::tracking::Tracking;
use crate::analysis::{Kernel, Liveness};
use crate::container::Cubin;
use crate::container::variables::{self, AddressOf, Constant, USER_BANK};
use crate::types::{Refusal, Register};

/// How many counters there are in each kind of storage, and how many calls there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// In uniform registers, and added to memory when the warp ends.
    pub held: usize,
    /// Added to memory each time.
    pub direct: usize,
    /// Those of `direct` that save a register on the stack.
    pub spilled: usize,
    /// Calls to probes.
    pub calls: usize,
    /// Those of `calls` that save a register on the stack.
    pub spilling_calls: usize,
}

/// A module with one kernel, which takes one more parameter than the original: a
/// [`Destination`](parameter::Destination) for its counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten {
    /// The module, ready to be loaded.
    pub cubin: Vec<u8>,
    /// The position of the added parameter. `None` if it reads the same bytes
    /// from the variable [`MAILBOX`](parameter::MAILBOX).
    pub parameter: Option<Parameter>,
    /// The last 64 bits of that parameter, after the launch's words: the address of the original's `__constant__`
    /// variables, if the kernel makes pointers to them.
    pub last_word: Option<u64>,
    /// How the values of the counters follow from the slots.
    pub readout: Readout,
    /// The 64-bit slots in a set, of which the probes' are the last.
    pub slot_count: u32,
    /// The `__constant__` variables that it may read from its own bank, which must be kept equal to the
    /// original's. Most kernels read the original's bank instead, and have none.
    pub constants: Vec<Constant>,
    /// The first of the two uniform registers through which it reads the original's bank.
    pub bank_handle: Option<Register>,
    /// The bytes of stack that it asks for, or 0 if nothing was added to them.
    pub stack: u32,
    /// For each original instruction, its new offset in its section.
    pub offsets: Vec<u32>,
    /// How the counters are kept.
    pub statistics: Statistics,
}

/// What is to be done to a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Changes<'a> {
    /// What it counts.
    pub counters: &'a Counters,
    /// What it calls, and what it leaves out.
    pub probing: &'a Probing,
    /// The probes that the calls name by index.
    pub probes: &'a [&'a ProbeCode],
    /// The bytes of stack that the program has given each thread, which recursion may use up.
    pub stack_limit: u32,
    /// Whether it gets a [mailbox](parameter::MAILBOX) even if there is room for another parameter.
    pub needs_mailbox: bool,
}

impl<'a> From<&'a Counters> for Changes<'a> {
    fn from(counters: &'a Counters) -> Self {
        static NONE: Lazy<Probing> = Lazy::new(Probing::default);
        // This is CUDA's limit, unless the program sets another.
        Self { counters, probing: &NONE, probes: &[], stack_limit: 1024, needs_mailbox: false }
    }
}

/// Rewrites `kernel`, which was decoded from `cubin`.
///
/// `address_of` gives the address of a variable of the original module by its mangled name, so that
/// both kernels use the same one, and that of each function which `Kernel::decode_knowing` was told of.
pub fn rewrite<'a>(
    cubin: &Cubin,
    kernel: &Kernel,
    changes: impl Into<Changes<'a>>,
    strategy: Strategy,
    address_of: &mut AddressOf,
) -> Result<Rewritten, Refusal> {
    let Changes { counters, probing, probes, stack_limit, needs_mailbox } = changes.into();
    let even = (strategy == Strategy::Derived).then(|| counters.with_even_profile());
    let (counters, strategy) = even.as_ref().map_or((counters, strategy), |even| (even, Strategy::Fastest));
    let mut elf = kernel.module(cubin)?;
    module::check(&elf, kernel)?;
    let candidates = pointers::candidates(&elf, kernel, address_of)?;
    let (bank_readers, last_word) = constants::address_readers(&elf, kernel, address_of)?;
    let mut arguments = probing.all_calls().flat_map(|call| &call.arguments);
    let passes_constants = arguments.any(|it| matches!(it, Argument::Bank { bank: USER_BANK, .. }));
    let mut constants =
        if passes_constants { variables::constants(&elf) } else { kernel.constants().to_vec() };

    let added_words = probing.launch_words + usize::from(last_word.is_some());
    let (parameter, parameter_at) = parameter::append(&mut elf, kernel, added_words, needs_mailbox)?;
    // A mailbox is in the kernel's own bank, whose readers must then stay as they are.
    let wants_handle = !constants.is_empty() && parameter.is_some();
    let handle = wants_handle.then(|| constants::handle(&elf, kernel, address_of)).flatten();

    let calls = Calls::new(kernel, probing, probes)?;
    let liveness = Liveness::edited(kernel, calls.touched(), &probing.removed);
    let last_word_at = parameter_at.word(probing.launch_words);
    let (placed, bank_readers) = (Placed::new(kernel, counters, strategy), (bank_readers, last_word_at));
    #[rustfmt::skip]
    let generator = Generator {
        kernel, liveness, placed, probing, calls, candidates, strategy, parameter_at, handle, bank_readers,
    };
    let added = match strategy == Strategy::Spill || !probing.removed.is_empty() {
        true => generator.generate(Tracking::Everything),
        false => {
            generator.generate(Tracking::StackPointer).or_else(|_| generator.generate(Tracking::Everything))
        }
    }?;

    let offsets = module::install(&mut elf, kernel, &added.edits)?;
    pointers::take_originals(&mut elf, kernel, address_of)?;
    pointers::link(&mut elf, kernel, &offsets);
    let stack = module::set_resources(&mut elf, kernel, added.registers, [added.stack, stack_limit])?;
    if added.handle_pair.is_some_and(|pair| constants::redirect(&mut elf, kernel, pair)) {
        constants.clear();
    }
    Ok(Rewritten {
        cubin: variables::share(elf, address_of)?.write(),
        parameter,
        last_word,
        readout: generator.placed.readout(&added.storage),
        slot_count: added.storage.slot_count.saturating_add(probing.sum_slots),
        constants,
        bank_handle: added.handle_pair.map(Register::Uniform),
        stack,
        offsets,
        statistics: added.statistics,
    })
}

/// The inputs from which the added code is generated.
struct Generator<'a> {
    kernel: &'a Kernel,
    liveness: Liveness<'a>,
    placed: Placed,
    probing: &'a Probing,
    calls: Calls<'a>,
    /// For each call through a pointer, the addresses that the pointer is compared with.
    candidates: Vec<Vec<u64>>,
    strategy: Strategy,
    parameter_at: InBank,
    /// The handle of the original module's bank of `__constant__` variables.
    handle: Option<u64>,
    /// The ids of the instructions that read that bank's address, and where that now is.
    bank_readers: (Vec<usize>, InBank),
}

/// The added code, not yet laid out, and the resources that the kernel needs with it.
struct Added {
    edits: Edits,
    storage: Storage,
    statistics: Statistics,
    registers: u32,
    stack: u32,
    handle_pair: Option<u8>,
}

impl Generator<'_> {
    fn generate(&self, tracking: Tracking) -> Result<Added, Refusal> {
        let &Self { kernel, ref placed, probing, strategy, parameter_at, .. } = self;
        let mut words = tracking::prepare(kernel, tracking, &probing.removed, self.calls.may_diverge)?;
        constants::move_address(kernel.arch(), &self.bank_readers.0, self.bank_readers.1, &mut words);
        let mut edits = Edits { words: words.clone(), ..Edits::default() };
        let mut scratch = Scratch::new(kernel, &words, &self.liveness, strategy, tracking);
        let handle_pair = constants::load_handle(self.handle, &mut scratch, &mut edits.prologue)?;
        stack::load_pointer(&mut scratch, &mut edits.prologue)?;
        let (storage, sites) = placed.assign(&mut scratch, probing, &self.calls)?;
        let stack_pointer = scratch.stack_pointer;
        let code = CounterCode { kernel, words: &words, storage: &storage, parameter_at, stack_pointer };
        edits.prologue.extend(code.prologue()?);

        let mut usage = self.calls.insert(&scratch, &storage, parameter_at, &mut edits)?;
        let spilled = placed.insert(&code, sites, &scratch, &mut edits, &mut usage)?;
        let (direct, calls) = (storage.in_memory().len(), probing.calls.len());
        let held = storage.locations.len() - direct;
        let statistics = Statistics { held, direct, spilled, calls, spilling_calls: usage.spilling };
        scratch.claim(usage.registers);

        if !kernel.arch().features.splits_idle_loads {
            edits.keep_idle_loads_together(kernel);
        }
        self.calls.shrink_collectives(&mut edits)?;
        pointers::redirect(&scratch, &self.candidates, &mut edits)?;
        let (registers, stack) = (scratch.register_count, usage.stack.next_multiple_of(16));
        Ok(Added { edits, storage, statistics, registers, stack, handle_pair })
    }
}
