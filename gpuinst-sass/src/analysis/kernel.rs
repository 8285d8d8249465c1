//! A kernel with all the code that it can reach.

use rustc_hash::FxHashSet;

use super::graph::{Block, Graph};
use super::pointers::{Callable, FollowedCalls};
use super::sections::{Code, CodeSection, Routine, routines_in};
use super::targets;
use crate::arch::{Arch, Flow, RESERVED_REGISTERS};
use crate::container::variables::{self, Constant};
use crate::container::{Cubin, Elf, KernelInfo, extract};
use crate::decode::Instruction;
use crate::types::{Error, Refusal, RegisterSet};

/// What a kernel calls that is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outside {
    /// Nothing.
    Nothing,
    /// Only the driver's handler for a failed `assert`, which does not return.
    Assert,
    /// The driver's functions, such as `printf` and `malloc`.
    Driver,
    /// Perhaps separately compiled functions, through pointers.
    Pointers,
}

/// Gives the offset and text of each instruction of the section that a function starts.
type TextOf<'a> = dyn FnMut(&str) -> Option<Vec<(u32, String)>> + 'a;

/// A decoded kernel with its callees.
#[derive(Debug)]
pub struct Kernel {
    info: KernelInfo,
    instructions: Vec<Instruction>,
    routines: Vec<Routine>,
    outside: Outside,
    constants: Vec<Constant>,
    pub(crate) pointers: FollowedCalls,
    pub(crate) graph: Graph,
    pub(crate) sections: Vec<CodeSection>,
    pub(crate) symbol: usize,
    /// The number of its cubin's architecture.
    pub(crate) architecture: u32,
}

impl Kernel {
    /// Decodes the kernel whose mangled name is `name`. Calls through pointers are followed into the
    /// functions whose addresses the module's variables start out with.
    pub fn decode(cubin: &Cubin, name: &str) -> Result<Self, Refusal> {
        let stored = FxHashSet::from_iter(cubin.stored_functions().into_iter().map(|it| it.function));
        Self::decode_knowing(cubin, name, &|function| stored.contains(function))
    }

    /// The same, where `is_located` says of a function's mangled name whether its address is known.
    #[doc(hidden)]
    pub fn decode_knowing(
        cubin: &Cubin,
        name: &str,
        is_located: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Refusal> {
        let arch = Arch::of(cubin.architecture()).ok_or(Refusal::Architecture(cubin.architecture()))?;
        let symbol = find_symbol(&cubin.elf, name)?;
        let known = Callable::new(&cubin.elf, is_located);
        let reached = extract::reachable_code(&cubin.elf, symbol, |section| known.callees(section));
        let originals = Vec::from_iter(reached.iter().map(|&it| cubin.elf.symbols[it].section));
        let module = Cubin { elf: extract::extract(&cubin.elf, &originals)? };
        let mut code = Code::default();
        for (original, symbol) in originals.into_iter().zip(reached) {
            code.decode(arch, &module.elf, original, module.elf.symbols[symbol].section)?;
        }
        Self::new(cubin, &module, symbol, code, known)
    }

    /// The kernel whose mangled name is `name`, from nvdisasm's text for sm_75 or later. It cannot be
    /// rewritten.
    ///
    /// `text_of` gets the name of the function that starts each section of code, the kernel first, and
    /// gives the offset and text of every instruction of that section. A callee for which it gives
    /// `None` is left out. [`Instruction::parse`] says what becomes of an opcode that is not known, and
    /// a jump whose targets are not known makes each instruction of its function a block.
    #[doc(hidden)]
    pub fn from_text(cubin: &Cubin, name: &str, text_of: &mut TextOf) -> Result<Self, Refusal> {
        let elf = &cubin.elf;
        let symbol = find_symbol(elf, name)?;
        let mut code = Code::default();
        let lines = text_of(name).ok_or_else(|| Error::damaged("listing", format!("it lacks {name}")))?;
        code.parse(elf, elf.symbols[symbol].section, lines)?;
        let known = Callable::new(elf, |_| true);
        for reached in
            extract::reachable_code(elf, symbol, |section| known.callees(section)).into_iter().skip(1)
        {
            let index = elf.symbols[reached].section;
            let function = elf.symbols.iter().find(|s| s.is_function() && s.section == index && s.value == 0);
            if let Some(lines) = function.and_then(|function| text_of(&function.name)) {
                code.parse(elf, index, lines)?;
            }
        }
        Self::new(cubin, cubin, symbol, code, known)
    }

    /// `module` is `cubin` or a part of it, and holds the sections of `code`.
    fn new(
        cubin: &Cubin,
        module: &Cubin,
        symbol: usize,
        code: Code,
        known: Callable,
    ) -> Result<Self, Refusal> {
        let name = &*cubin.elf.symbols[symbol].name;
        let info = module.kernels()?.into_iter().find(|info| info.name == name);
        let info = info.ok_or_else(|| Refusal::NoSuchKernel(name.into()))?;
        let module = &module.elf;
        let mut routines: Vec<Routine> =
            code.sections.iter().flat_map(|section| routines_in(module, section, name)).collect();
        let pointers = known.follow(&cubin.elf, &code);
        let targets = targets::find(module, &code, &routines, &pointers.calls)?;
        let Code { sections, instructions } = code;
        let graph = Graph::new(&instructions, &routines, &targets)?;
        for routine in &mut routines {
            routine.blocks = graph.block_of(routine.ids.start)..graph.block_of(routine.ids.end - 1) + 1;
        }
        let leaves = |i: &&Instruction| {
            let is_open = !pointers.is_complete && pointers.calls.contains_key(&i.id());
            matches!(i.flow, Flow::CallAbsolute | Flow::CallIndirect)
                && (is_open || !targets.contains_key(&i.id()))
        };
        let outside = match instructions.iter().filter(leaves).map(Instruction::calls_a_pointer).max() {
            Some(by_pointer) => what_is_called(cubin, &sections, by_pointer)?,
            None => Outside::Nothing,
        };
        let reads_constants = instructions.iter().any(|i| i.constant_bank == Some(variables::USER_BANK));
        let may_read = reads_constants || outside == Outside::Pointers || !pointers.calls.is_empty();
        let constants = if may_read { variables::constants(module) } else { Vec::new() };
        let architecture = cubin.architecture();
        Ok(Self {
            info,
            instructions,
            routines,
            outside,
            constants,
            pointers,
            graph,
            sections,
            symbol,
            architecture,
        })
    }

    /// Whether it was made by [`from_text`](Self::from_text).
    pub(crate) fn is_from_text(&self) -> bool {
        self.instructions[0].text().is_some()
    }

    /// Panics if the kernel was made from text.
    #[doc(hidden)]
    pub fn arch(&self) -> &'static Arch {
        self.instructions[0].arch()
    }

    /// The same kernel, to be rewritten with the sequences of [`Arch::portable`].
    #[doc(hidden)]
    pub fn portable(mut self) -> Self {
        self.instructions.iter_mut().for_each(Instruction::make_portable);
        self
    }

    /// Its name and resources.
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    /// Every instruction, indexed by its id. The padding after the last one is left out.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// Every block, in the order of the code.
    pub fn blocks(&self) -> &[Block] {
        &self.graph.blocks
    }

    /// The indices of the blocks to which threads may go from the one with this index. A call leads into its
    /// callee, and a return to the block after every call.
    pub fn successors(&self, block: usize) -> &[usize] {
        &self.graph.successors[block]
    }

    /// The kernel's own code first, then each callee.
    pub fn routines(&self) -> &[Routine] {
        &self.routines
    }

    /// What it calls besides its routines. That code is neither seen nor counted.
    #[doc(hidden)]
    pub fn outside(&self) -> Outside {
        self.outside
    }

    /// The same, for added code to allow for: a pointer that matches no known function still calls the original module.
    pub(crate) fn outside_at_worst(&self) -> Outside {
        if self.pointers.calls.is_empty() { self.outside } else { Outside::Pointers }
    }

    /// Whether it may return from code that we do not see, which can use any register.
    pub(crate) fn runs_unseen_code(&self) -> bool {
        self.outside_at_worst() > Outside::Assert
    }

    /// The ids of its exits, or `None` if one has a modifier, so that added code cannot take its place.
    pub(crate) fn plain_exits(&self) -> Option<Vec<usize>> {
        let exits = self.instructions.iter().filter(|it| it.flow == Flow::Exit);
        exits.map(|it| it.opcode().modifiers().next().is_none().then_some(it.id())).collect()
    }

    /// The module's `__constant__` variables, or none if this kernel cannot read them. A rewritten
    /// kernel has its own bank of them, which must be kept equal to the original's.
    #[doc(hidden)]
    pub fn constants(&self) -> &[Constant] {
        &self.constants
    }

    pub(crate) fn named_registers(&self) -> RegisterSet {
        self.instructions
            .iter()
            .map(Instruction::effects)
            .fold(RegisterSet::EMPTY, |all, it| all | it.reads | it.writes)
    }

    /// The registers and predicates that a call may name. A warp that uses `setmaxnreg` may have
    /// more than the kernel's count.
    #[doc(hidden)]
    pub fn existing_registers(&self) -> RegisterSet {
        let count = self.info().registers.saturating_sub(RESERVED_REGISTERS).min(u8::MAX.into()) as u8;
        let all = Arch::of(self.architecture).map_or(RegisterSet::ALL, Arch::registers);
        let counted = (all - RegisterSet::GENERAL) | RegisterSet::general_below(count);
        counted | self.named_registers()
    }

    /// `cubin`, from which the kernel was decoded, cut down to this kernel. Every rewrite starts here,
    /// so this is where a kernel that was made from text is refused.
    pub(crate) fn module(&self, cubin: &Cubin) -> Result<Elf<'static>, Refusal> {
        if self.is_from_text() {
            return Err(self.instructions[0].refuse("was read from text, and cannot be rewritten"));
        }
        let symbol = cubin.elf.symbols.get(self.symbol).filter(|symbol| symbol.name == self.info.name);
        symbol.ok_or_else(|| Refusal::NoSuchKernel(self.info.name.clone()))?;
        extract::extract(&cubin.elf, &Vec::from_iter(self.sections.iter().map(|it| it.original)))
    }
}

/// The index of the symbol of the kernel `name`.
fn find_symbol(elf: &Elf, name: &str) -> Result<usize, Refusal> {
    let symbol = elf.symbols.iter().position(|s| s.is_kernel() && s.name == name);
    let symbol = symbol.ok_or_else(|| Refusal::NoSuchKernel(name.into()))?;
    if elf.symbols[symbol].value != 0 || !elf.sections[elf.symbols[symbol].section].is_code() {
        return Err(Error::cubin(format!("kernel {name} does not start a section of code")).into());
    }
    Ok(symbol)
}

/// The driver's functions are called through pointers too, unless the module was linked.
fn what_is_called(cubin: &Cubin, sections: &[CodeSection], by_pointer: bool) -> Result<Outside, Refusal> {
    let elf = &cubin.elf;
    let externs = extract::externs(elf, &Vec::from_iter(sections.iter().map(|section| section.original)))?;
    let externs: Vec<&str> = externs.into_iter().map(|symbol| &*elf.symbols[symbol].name).collect();
    Ok(match externs[..] {
        _ if by_pointer && cubin.has_separate_functions() => Outside::Pointers,
        [] => Outside::Pointers,
        ["__assertfail"] => Outside::Assert,
        _ => Outside::Driver,
    })
}
