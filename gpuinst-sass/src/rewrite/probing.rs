//! Calls to probes and removed instructions, as every engine gets them.

use crate::decode::Address;
use crate::types::{Format, Guard, Limit, Part, Register, RegisterSet};

/// What is to be done to a kernel besides counting. Whoever builds it has checked that the
/// registers exist, and that threads can reach each place.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Probing {
    /// Those at one place run in this order.
    pub calls: Vec<Call>,
    /// The ids of the instructions that are not to be executed. Their probes still run.
    pub removed: Vec<usize>,
    /// The runs that have a fast path. They are in the order of their instructions, and do not overlap.
    pub fast_paths: Vec<FastPathRun>,
    /// How many 64-bit words each launch passes.
    pub launch_words: usize,
    /// How many 64-bit slots of each set the probes add to. They follow those of the counters.
    pub sum_slots: u32,
    /// What each warp calls last. Only the native engine supports this.
    pub warp_end: Option<WarpEnd>,
}

impl Probing {
    /// The tests of its fast paths, its calls, and those at a warp's end.
    pub fn all_calls(&self) -> impl Iterator<Item = &Call> {
        let tests = self.fast_paths.iter().flat_map(|fast_path| &fast_path.tests);
        tests.chain(&self.calls).chain(self.warp_end.iter().flat_map(|end| &end.calls))
    }
}

/// A call that each warp makes once, in one of the last of its threads to exit.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct WarpEnd {
    /// One of `Kernel::pairs_for_warps`, for the rewriter's own use.
    pub pair: Register,
    /// The call before each exit, without conditions or a result.
    pub calls: Vec<Call>,
}

/// When a call runs, relative to its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Side {
    /// When the function that starts with the instruction is entered, and not when it jumps back there.
    Entry,
    /// Before it, however it is reached.
    Before,
    /// In the threads that go on to the next instruction, or return there.
    After,
}

impl Side {
    /// The id of the instruction that runs next after a call on this side of the instruction `id`.
    pub(crate) fn next(self, id: usize) -> usize {
        id + usize::from(self == Self::After)
    }
}

/// One call to a probe.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Call {
    /// The id of the instruction.
    pub id: usize,
    /// When it runs.
    pub side: Side,
    /// The index of the probe in a list that comes with the calls.
    pub probe: usize,
    /// Only the threads in which all of these hold make the call. There are at most two.
    pub only_if: Vec<Guard>,
    /// In the order of the probe's declaration.
    pub arguments: Vec<Argument>,
    /// Where what the probe returns goes.
    pub result: Option<Assignment>,
}

impl Call {
    /// The registers and predicates of the program that it reads.
    pub(crate) fn reads(&self) -> RegisterSet {
        let predicates = |guards: &[Guard]| guards.iter().map(|guard| guard.predicate).collect();
        let of = |argument: &Argument| match argument {
            Argument::Register(register) => register.halves(false).collect(),
            Argument::Pair(lower) => lower.halves(true).collect(),
            Argument::Holds(guards) => predicates(guards),
            Argument::Predicates => RegisterSet::PREDICATES,
            Argument::Address(_, address) => address.registers(),
            Argument::List(registers) => registers.iter().copied().collect(),
            _ => RegisterSet::EMPTY,
        };
        self.arguments.iter().map(of).fold(predicates(&self.only_if), |all, set| all | set)
    }

    pub(crate) fn writes(&self) -> RegisterSet {
        self.result.iter().flat_map(|result| result.registers()).collect()
    }

    pub(crate) fn touched(&self) -> RegisterSet {
        self.reads() | self.writes()
    }
}

/// A register, pair or predicate of the program that takes a probe's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Assignment {
    /// The register, or the lower of the two.
    pub register: Register,
    /// Whether the result has 64 bits.
    pub is_pair: bool,
}

impl Assignment {
    /// The register, and the next one if they are a pair.
    pub fn registers(self) -> impl Iterator<Item = Register> {
        self.register.halves(self.is_pair)
    }
}

/// A value that is passed to a probe. Registers are read at the place of the call.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Argument {
    /// 32 fixed bits.
    Constant32(u32),
    /// 64 fixed bits.
    Constant64(u64),
    /// A register of any file. A predicate gives 0 or 1, and `RZ` and `PT` are allowed.
    Register(Register),
    /// A general or uniform register, and the next one as the upper half.
    Pair(Register),
    /// 1 if all of these hold, else 0. There are at most two.
    Holds(Vec<Guard>),
    /// `P0` to `P6` as bits 0 to 6.
    Predicates,
    /// 32 bits of a constant bank.
    Bank {
        /// The first number in `c[0x0][0x210]`.
        bank: u8,
        /// The second, a multiple of 4.
        offset: u16,
    },
    /// What the instruction's access with this index addresses, in 64 bits.
    Address(usize, Address),
    /// The lower half of the launch's word with this index.
    Launch32(usize),
    /// The launch's word with this index, plus bytes that never carry into the upper half.
    Launch64(usize, u32),
    /// The address of the probes' slot with this index, in the set that the warp adds to.
    Sum(u32),
    /// The values of these registers, as a `gpuinst::List`. It takes 64 bits.
    List(Vec<Register>),
}

impl Argument {
    /// Whether it takes 64 bits and not 32.
    pub fn is_wide(&self) -> bool {
        use Argument::{Address, Constant64, Launch64, List, Pair, Sum};
        matches!(self, Constant64(_) | Pair(_) | Address(..) | Launch64(..) | Sum(_) | List(_))
    }
}

/// A run of instructions with a fast path: a warp skips their calls if it is within some bounds, or passes some tests,
/// as the run starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FastPathRun {
    /// The id of its first instruction.
    pub first: usize,
    /// The id of its last, which is in the same block.
    pub last: usize,
    /// What must hold before the first, in each active thread.
    pub bounds: Vec<Bound>,
    /// Calls before the first, without conditions or a result, that must give true in each active thread.
    pub tests: Vec<Call>,
    /// The same for addresses. A run has only one of the three.
    pub addresses: Vec<AddressBound>,
}

impl FastPathRun {
    /// The registers and predicates that its bounds and tests name.
    pub fn reads(&self) -> RegisterSet {
        let named = |bound: &Bound| {
            let register = if let Holder::Register(register) = bound.holder { Some(register) } else { None };
            register.into_iter().chain(bound.only_if.map(|guard| guard.predicate))
        };
        let of_address = |it: &AddressBound| {
            it.address.registers() | it.only_if.iter().map(|guard| guard.predicate).collect()
        };
        let others = self.tests.iter().map(Call::reads).chain(self.addresses.iter().map(of_address));
        others.fold(self.bounds.iter().flat_map(named).collect(), |all, reads| all | reads)
    }
}

/// Where an address must lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct AddressBound {
    /// Its offset is a multiple of `alignment`.
    pub address: Address,
    /// The power of two of which it must be a multiple.
    pub alignment: u32,
    /// Threads in which this fails count as within the bound. It is no uniform predicate.
    pub only_if: Option<Guard>,
    /// Its limits.
    pub limits: AddressLimits,
}

/// The lowest and the highest value that an [`AddressBound`] allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum AddressLimits {
    /// The indices of the launch's words that have them, as signed numbers. They are limits on the address's general
    /// pair, which is its only register.
    Launch([usize; 2]),
    /// Without the bits that name a block of the cluster, it must be at least `start`, and at most `start` plus `more`
    /// plus the launch's dynamic shared bytes.
    Shared {
        /// A multiple of the alignment.
        start: u32,
        /// It may be negative.
        more: i32,
    },
}

/// A limit on a floating-point number of the running program. A NaN is within no limit.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Bound {
    /// The 32 bits that hold the number. Of a double, these are the upper ones.
    pub holder: Holder,
    /// What those bits mean.
    pub format: Format,
    /// For a format of 16 bits, which half is meant. `Whole` means both.
    pub part: Part,
    /// What must hold of it.
    pub limit: Limit,
    /// Threads in which this fails count as within the bound, whatever they hold.
    pub only_if: Option<Guard>,
}

/// A plan with a limit that is a NaN is refused.
impl Eq for Bound {}

/// 32 bits of the running program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Holder {
    /// A general or uniform register.
    Register(Register),
    /// `c[bank][offset]`.
    Bank {
        /// The first number.
        bank: u8,
        /// The second, a multiple of 4.
        offset: u16,
    },
}
