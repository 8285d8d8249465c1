//! What a tool wants done to a kernel.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use gpuinst_results::record;
use gpuinst_results::trace::{Site, Subject};
use gpuinst_sass::probing::{Probing, Side};
use gpuinst_sass::{Bound, Control, Counters, Counting, Instruction, demangle};
use once_cell::sync::OnceCell;

use crate::arg::{self, Wide};
use crate::counts::OpcodeTerms;
use crate::function::Code;
use crate::init::ToolSettings;
use crate::lowering::Lowering;
use crate::needs::Needs;
use crate::probe::Probe;
use crate::{Block, Call, Error, Function, LaunchSums, Result, Summable, Within};

/// What is to be done to a kernel and its callees. The engine chooses how: it keeps one counter for
/// all the instructions that are bound to have the same count.
///
/// Calls at one place run in the order in which they were added. A call that cannot be made, for want
/// of such a register or operand for example, leaves the kernel unchanged, and the account says why.
#[derive(Debug)]
pub struct Plan<'a> {
    code: &'a Code,
    settings: &'a ToolSettings,
    #[doc(hidden)]
    pub context_id: Option<u64>,
    requests: Vec<(usize, Counting)>,
    lowering: Lowering<'a>,
    /// The first thing that cannot be done.
    error: Option<Error>,
    /// What the tool has planned in its own library, if that is another than the runtime's.
    #[doc(hidden)]
    pub adopted: Option<Draft>,
}

impl<'a> Plan<'a> {
    /// Counts the executions of `instruction` in the way that the user chose, which by default is
    /// once for each warp. [`Finished::counts`](crate::Finished::counts) has the result.
    pub fn count(&mut self, instruction: &Instruction) {
        self.count_as(instruction, self.settings.counting);
    }

    /// Counts the executions of `instruction` in a given way, whatever the user chose.
    /// [`Finished::counts_as`](crate::Finished::counts_as) has the result.
    pub fn count_as(&mut self, instruction: &Instruction, counting: Counting) {
        let index = u64::from(instruction.offset()) / Instruction::SIZE as u64;
        if self.settings.instructions.contains(&index) {
            self.request(instruction, counting);
        }
    }

    /// Counts how many warps, or threads if the user chose so, execute `block`.
    /// [`Finished::executions`](crate::Finished::executions) has the result.
    pub fn count_block(&mut self, block: Block) {
        for instruction in block.instructions() {
            self.request(instruction, block_counting(self.settings.counting));
        }
    }

    /// Calls a probe before `instruction`, in all the threads that reach it.
    pub fn before(&mut self, instruction: &Instruction, call: Call) {
        self.lower(instruction, |lowering| lowering.call(instruction, Side::Before, &call, Vec::new()));
    }

    /// Calls a probe after `instruction`, in the threads that go on to the next one. After a call, that
    /// is when it has returned.
    pub fn after(&mut self, instruction: &Instruction, call: Call) {
        self.lower(instruction, |lowering| lowering.call(instruction, Side::After, &call, Vec::new()));
    }

    /// Calls a probe whenever `block` is entered. That is the place before its first instruction.
    pub fn at_block(&mut self, block: Block, call: Call) {
        self.before(block.first(), call);
    }

    /// Calls a probe whenever `function` is entered, ahead of all others at its first instruction.
    pub fn at_entry(&mut self, function: &Function, call: Call) {
        let first = &function.instructions()[0];
        self.lower(first, |lowering| lowering.call(first, Side::Entry, &call, Vec::new()));
    }

    /// Calls a probe in the threads that leave `function`: before each return of a callee, and for a
    /// kernel before each exit, in its callees too.
    pub fn at_exit(&mut self, function: &Function, call: Call) {
        let (instructions, leaving) = match function.is_kernel() {
            true => (function.code.kernel.instructions(), Control::Exit),
            false => (function.instructions(), Control::Return),
        };
        for exit in instructions.iter().filter(|instruction| instruction.control() == leaving) {
            self.lower(exit, |lowering| lowering.call(exit, Side::Before, &call, exit.conditions()));
        }
    }

    /// Has each warp make the calls `first` as it starts, and the call that `last` gives once, in one of the
    /// last threads to exit. `last` gets what `first` returned, which must be the same in all threads.
    ///
    /// The values wait in spare registers, so this is much faster than keeping them in memory. It plans nothing
    /// and gives `false` if the kernel or the engine has none to spare, or if the plan has used it already.
    #[must_use = "where it gives false, the tool must keep its values in memory"]
    pub fn around_warps<const N: usize>(
        &mut self,
        first: [Call<u64>; N],
        last: impl FnOnce([Wide; N]) -> Call,
    ) -> bool {
        let Some(pairs) = self.lowering.follow_warps(N) else { return false };
        let instructions = self.code.kernel.instructions();
        for (call, &pair) in first.into_iter().zip(&pairs) {
            let (start, call) = (&instructions[0], call.assign(pair));
            self.lower(start, |lowering| lowering.call(start, Side::Entry, &call, Vec::new()));
        }
        let last = last(std::array::from_fn(|index| arg::pair(pairs[index])));
        for exit in instructions.iter().filter(|instruction| instruction.control() == Control::Exit) {
            self.lower(exit, |lowering| lowering.call_last(exit, &last));
        }
        true
    }

    /// Promises that the calls before and after the instructions of `run`, a part of one block, do nothing
    /// in a warp whose threads all keep `bounds` as the run starts. An engine may then leave them out,
    /// if all but the last of them [can be doubled](Instruction::can_be_doubled).
    pub fn shortcut(&mut self, run: &[Instruction], bounds: Vec<Bound>) {
        if let Some(first) = run.first() {
            self.lower(first, |lowering| lowering.fast_path(run, bounds, &[]));
        }
    }

    /// Promises that the calls before and after `instruction` do nothing in a warp whose active threads get true
    /// from all of `tests` before it. An engine may make the tests, and then leave the calls out,
    /// so that a test without branches takes the place of a probe that needs many registers.
    pub fn shortcut_by(&mut self, instruction: &Instruction, tests: &[Call<bool>]) {
        let run = std::slice::from_ref(instruction);
        if !tests.is_empty() {
            self.lower(instruction, |lowering| lowering.fast_path(run, Vec::new(), tests));
        }
    }

    /// Promises the same for a warp whose addresses are `within` some memory, which takes only a few instructions to
    /// test. Where an address has a form that rules that out, it is [`shortcut_by`](Self::shortcut_by) `otherwise`.
    pub fn shortcut_within(
        &mut self,
        instruction: &Instruction,
        within: &[Within],
        otherwise: &[Call<bool>],
    ) {
        self.lower(instruction, |lowering| lowering.fast_path_within(instruction, within, otherwise));
    }

    /// Gives `instruction` the same record in `sums` as `other` has. Where both are bound to have the same sums,
    /// one call then serves both. The plan must not have named the record of `instruction` before.
    pub fn share_sums<T: Summable>(
        &mut self,
        sums: &LaunchSums<T>,
        instruction: &Instruction,
        other: &Instruction,
    ) {
        self.lower(other, |_| Ok(()));
        self.lower(instruction, |Lowering { needs, .. }| {
            let slot = needs.sum(sums.key, size_of::<T>(), other.id());
            ensure!(needs.share(sums.key, instruction.id(), slot), "it has other sums already");
            Ok(())
        });
    }

    /// Has `instruction` do nothing. Its probes still run, and it is still counted.
    pub fn remove(&mut self, instruction: &Instruction) {
        self.lower(instruction, |lowering| lowering.remove(instruction));
    }

    /// Notes in the [trace](crate::trace) that `subject` is recorded at `instruction`, which is one of
    /// `function`'s. Gives the number by which a probe names that. They are given out in order from 0.
    pub fn site(&mut self, function: &Function, instruction: &Instruction, subject: Subject) -> u32 {
        let number = self.lowering.needs.sites.len() as u32;
        self.lower(instruction, |lowering| {
            lowering.needs.sites.push(record!(Site {
                callee: (!function.is_kernel()).then(|| function.name().into()),
                source: function.source(instruction)?.map(|source| (source.file.to_string(), source.line)),
                ..Site::new(instruction.offset(), instruction.opcode().as_str(), subject)
            }));
            Ok(())
        });
        number
    }

    fn request(&mut self, instruction: &Instruction, counting: Counting) {
        self.lower(instruction, |_| Ok(()));
        self.requests.push((instruction.id(), counting));
    }

    fn lower(&mut self, instruction: &Instruction, step: impl FnOnce(&mut Lowering<'a>) -> Result<()>) {
        if self.error.is_some() {
            return;
        }
        let outcome = match self.code.holds(instruction) {
            true => step(&mut self.lowering),
            false => Err(anyhow!("it is an instruction of another kernel")),
        };
        let place =
            |problem| anyhow!("{} at offset {:#06x}: {problem}", instruction.opcode(), instruction.offset());
        self.error = outcome.map_err(place).err();
    }
}

/// A block is executed whatever the guards in it say.
pub(crate) fn block_counting(counting: Counting) -> Counting {
    Counting { exclude_predicated_off: false, ..counting }
}

/// What a tool has asked for in one kernel, checked against its code.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[doc(hidden)]
pub struct Draft {
    /// The id of each counted instruction, and how it is counted.
    pub requests: Vec<(usize, Counting)>,
    pub probing: Probing,
    /// They point into their library, so a message has them in another form.
    #[serde(skip)]
    pub probes: Vec<Probe>,
    pub needs: Needs,
}

impl Draft {
    /// Has `plan_function` plan each function of `code`. Without a context, its buffers are taken to be at address 0.
    pub fn make(
        code: &Code,
        context_id: Option<u64>,
        settings: &ToolSettings,
        plan_function: impl Fn(&Function, &mut Plan) -> Result<()>,
    ) -> Result<Self> {
        let lowering = Lowering::new(&code.kernel, context_id);
        let mut plan =
            Plan { code, settings, context_id, requests: Vec::new(), lowering, error: None, adopted: None };
        for function in code.functions() {
            plan_function(&function, &mut plan)?;
            if let Some(draft) = plan.adopted {
                return Ok(draft);
            }
            if let Some(error) = plan.error {
                let kernel = demangle(&code.kernel.info().name);
                let callee =
                    if function.is_kernel() { String::new() } else { format!(" in {}", function.name()) };
                return Err(error.context(format!("the plan for {kernel} cannot be applied{callee}")));
            }
        }
        let (probing, probes, needs) = plan.lowering.finish();
        Ok(Self { requests: plan.requests, probing, probes, needs })
    }
}

/// What a back end is to add to a kernel.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Instrumentation {
    /// Empty if the plan has probes and counts nothing.
    pub counters: Counters,
    pub probing: Probing,
    /// What the calls of `probing` name by index.
    pub probes: Vec<Probe>,
    /// Whether a launch's words must reach the kernel in another way than as an argument.
    pub needs_mailbox: bool,
}

/// One tool's finished plan for one kernel.
#[derive(Debug)]
#[doc(hidden)]
pub struct KernelPlan {
    pub code: Arc<Code>,
    pub instrumentation: Instrumentation,
    pub needs: Needs,
    /// For the user's way of counting.
    pub(crate) opcode_terms: OnceCell<OpcodeTerms>,
}

impl KernelPlan {
    /// Gives the instructions that are bound to have the same count one counter.
    pub fn new(code: Arc<Code>, Draft { requests, probing, probes, needs }: Draft) -> Self {
        let counters = match requests.is_empty() && !probing.calls.is_empty() {
            true => Counters::default(),
            false => Counters::with_probes(&code.kernel, requests, &probing),
        };
        Self {
            code,
            instrumentation: Instrumentation { counters, probing, probes, needs_mailbox: false },
            needs,
            opcode_terms: OnceCell::new(),
        }
    }
}
