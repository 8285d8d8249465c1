//! What to do to a kernel, and the probes that it may call.

use gpuinst_sass::probing::{Argument, Call, Probing, Side, WarpEnd};
use gpuinst_sass::{Arch, Changes, Control, Counters, Counting, Cubin, Kernel, ProbeCode};
use gpuinst_sass::{ProbeVariables, Profile, Refusal, Register, Rewritten, Strategy};
use once_cell::sync::Lazy;

use crate::support::{arch, compile};

const PROBE_NAMES: [&str; 9] =
    ["short", "looping", "long", "dividing", "tiny", "calling", "counting", "weighing", "saving"];
pub const STACK_LIMIT: u32 = 3000;
pub const VARIABLES_AT: u64 = 0x7654_3210_0000;

/// The probes of `probes.cu`.
pub struct Probes {
    pub variables: ProbeVariables,
    code: [ProbeCode; 9],
}

pub static PROBES: Lazy<Probes> = Lazy::new(|| Probes::new(arch(), compile));

impl Probes {
    /// `compile` gets a source and nvcc's options.
    pub fn new(arch: &'static Arch, compile: fn(&str, &str) -> Vec<u8>) -> Self {
        let options = |limit| {
            let flags = "-rdc=true -cubin -Xptxas=--disable-optimizer-constants";
            format!("-arch=sm_{} {flags} -maxrregcount={limit}", arch.probes_of)
        };
        let files = [255, 24].map(|limit| compile(include_str!("probes.cu"), &options(limit)));
        let cubins = files.each_ref().map(|bytes| Cubin::parse(bytes).unwrap());
        let variables = ProbeVariables::place(&cubins[0], VARIABLES_AT).unwrap();
        let code = PROBE_NAMES.map(|name| ProbeCode::read(arch, &cubins, name, &variables).unwrap());
        Self { variables, code }
    }
}

pub fn call(id: usize, side: Side, probe: &str) -> Call {
    let probe = PROBE_NAMES.iter().position(|&name| name == probe).expect(probe);
    let arguments = vec![Argument::Sum(0), Argument::Constant32(9)];
    Call { id, side, probe, only_if: Vec::new(), arguments, result: None }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub strategy: Strategy,
    /// The ids of the instructions to count.
    pub counted: Vec<(usize, Counting)>,
    /// What each counter reached in earlier launches.
    pub profile: Option<Vec<u64>>,
    pub probing: Probing,
    /// Gives each variable and function an address that is made from its name. Otherwise all are at 0.
    pub has_addresses: bool,
}

impl Plan {
    pub fn count_all(&mut self, kernel: &Kernel, counting: Counting) {
        self.counted.extend((0..kernel.instructions().len()).map(|id| (id, counting)));
    }

    /// Calls `probe` when a warp ends. Gives the uniform pairs that `kernel` can spare.
    pub fn at_warp_end(&mut self, kernel: &Kernel, probe: &str) -> Option<Vec<Register>> {
        let pairs = kernel.pairs_for_warps(3)?;
        let exits = kernel.instructions().iter().filter(|at| at.control() == Control::Exit);
        let calls = exits.map(|at| call(at.id(), Side::Before, probe)).collect();
        self.probing.warp_end = Some(WarpEnd { pair: pairs[0], calls });
        Some(pairs)
    }

    pub fn apply(&self, cubin: &[u8], kernel: &Kernel, probes: &Probes) -> Result<Rewritten, Refusal> {
        let has_calls = self.probing.all_calls().next().is_some();
        let mut arguments = self.probing.all_calls().flat_map(|call| &call.arguments);
        let launch_words =
            arguments.any(|it| matches!(it, Argument::Launch32(_) | Argument::Launch64(..))).into();
        let probing = &Probing { sum_slots: has_calls.into(), launch_words, ..self.probing.clone() };
        let mut counters = match self.counted.is_empty() {
            true => Counters::default(),
            false => Counters::with_probes(kernel, self.counted.iter().copied(), probing),
        };
        if let Some(profile) = &self.profile {
            let mut launches = Profile::default();
            launches.add(profile[Counters::ENTRY], profile, 1);
            counters = counters.with_profile(&launches);
        }
        let probes = if has_calls { &probes.code.each_ref()[..] } else { &[] };
        let changes = Changes { probing, probes, stack_limit: STACK_LIMIT, ..Changes::from(&counters) };
        let address = |name: &str| 0x7f00_0000_0000 + 0x100 * name.bytes().map(u64::from).sum::<u64>();
        let address_of = &mut |name: &str| Some(if self.has_addresses { address(name) } else { 0 });
        gpuinst_sass::rewrite(&Cubin::parse(cubin)?, kernel, changes, self.strategy, address_of)
    }
}
