//! The code that a tool reads.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpuinst_sass::{
    Cubin, Instruction, Kernel, RegisterSet, Routine, SourceLine, SourceLines, demangle, layout,
};
use once_cell::sync::OnceCell;
use serde::{Deserialize, Serialize};

use crate::image::Image;
use crate::{Error, Result, nvdisasm};

/// The offset and the text of each instruction of a function.
type Listing = Vec<(u32, String)>;

/// What a kernel is decoded from, beside its cubin.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Decoding {
    /// Its machine code. These are the separately compiled functions whose addresses are known.
    Bits { known_functions: BTreeSet<String> },
    /// By the name of the function.
    Text(BTreeMap<String, Listing>),
}

impl Default for Decoding {
    fn default() -> Self {
        Self::Bits { known_functions: BTreeSet::new() }
    }
}

/// A decoded kernel with its callees. What few tools need is worked out when first asked for.
#[derive(Debug)]
#[doc(hidden)]
pub struct Code {
    pub image: Arc<Image>,
    pub kernel: Kernel,
    /// It has only what the decoder has asked for.
    pub decoding: Decoding,
    /// Its address stands for this code for as long as a weak reference to it is held.
    pub identity: Arc<()>,
    names: Vec<OnceCell<String>>,
    lines: OnceCell<SourceLines>,
    text: OnceCell<std::result::Result<Vec<String>, String>>,
}

impl Code {
    pub fn decode(image: Arc<Image>, name: &str, decoding: &Decoding) -> Result<Self> {
        match decoding {
            Decoding::Bits { known_functions } => {
                Self::from_bits(image, name, &|it| known_functions.contains(it))
            }
            Decoding::Text(functions) => Self::from_text(image, name, &mut |it| functions.get(it).cloned()),
        }
    }

    /// `is_known` says whether the address of a separately compiled function is known.
    pub fn from_bits(image: Arc<Image>, name: &str, is_known: &dyn Fn(&str) -> bool) -> Result<Self> {
        let known = RefCell::new(BTreeSet::new());
        let ask = |name: &str| is_known(name).then(|| known.borrow_mut().insert(name.to_owned())).is_some();
        let kernel = Kernel::decode_knowing(&Cubin::parse(image.bytes())?, name, &ask)?;
        Ok(Self::new(image, kernel, Decoding::Bits { known_functions: known.take() }))
    }

    /// `list` gives the instructions of a function.
    pub fn from_text(
        image: Arc<Image>,
        name: &str,
        list: &mut dyn FnMut(&str) -> Option<Listing>,
    ) -> Result<Self> {
        let mut listed = BTreeMap::new();
        let mut ask =
            |name: &str| list(name).inspect(|lines| _ = listed.insert(name.to_owned(), lines.clone()));
        let kernel = Kernel::from_text(&Cubin::parse(image.bytes())?, name, &mut ask)?;
        Ok(Self::new(image, kernel, Decoding::Text(listed)))
    }

    fn new(image: Arc<Image>, kernel: Kernel, decoding: Decoding) -> Self {
        let names = vec![OnceCell::new(); kernel.routines().len()];
        let (identity, lines, text) = Default::default();
        Self { image, kernel, decoding, identity, names, lines, text }
    }

    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'_>> {
        (0..self.names.len()).map(|index| Function { code: self, index })
    }

    /// Whether `instruction` is one of this kernel's, and not just one with a valid id.
    pub fn holds(&self, instruction: &Instruction) -> bool {
        self.kernel.instructions().get(instruction.id()).is_some_and(|ours| std::ptr::eq(ours, instruction))
    }
}

/// A kernel's own code, or that of a device function which it calls.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    #[doc(hidden)]
    pub code: &'a Code,
    index: usize,
}

impl<'a> Function<'a> {
    fn routine(&self) -> &'a Routine {
        &self.code.kernel.routines()[self.index]
    }

    /// The demangled name.
    pub fn name(&self) -> &'a str {
        self.code.names[self.index].get_or_init(|| demangle(self.mangled_name()))
    }

    /// The name in the binary.
    pub fn mangled_name(&self) -> &'a str {
        &self.routine().name
    }

    /// Whether it is the kernel itself and not a callee.
    pub fn is_kernel(&self) -> bool {
        self.index == 0
    }

    /// Its kernel, and then each of that kernel's callees. One plan serves them all.
    pub fn kernel_functions(&self) -> impl ExactSizeIterator<Item = Function<'a>> + use<'a> {
        self.code.functions()
    }

    /// The first instruction of each block to which threads may go from `block`, which is one of its own. A call
    /// leads into its callee, and a return to the block after every call.
    pub fn successors(&self, block: Block) -> impl Iterator<Item = &'a Instruction> + use<'a> {
        let kernel = &self.code.kernel;
        let next = kernel.successors(self.routine().blocks.start + block.number).iter();
        next.map(|&index| &kernel.instructions()[kernel.blocks()[index].ids.start])
    }

    /// The registers that each thread of its kernel has, as the program was compiled.
    pub fn register_count(&self) -> u32 {
        self.code.kernel.info().registers
    }

    /// The static shared memory of its kernel, with the 1 KiB that sm_90 reserves wherever there is any.
    pub fn shared_bytes(&self) -> u64 {
        self.code.kernel.info().shared_bytes
    }

    /// The registers and predicates of its kernel that a probe may be given.
    pub fn registers(&self) -> RegisterSet {
        self.code.kernel.existing_registers()
    }

    /// Its instructions in order.
    pub fn instructions(&self) -> &'a [Instruction] {
        &self.code.kernel.instructions()[self.routine().ids.clone()]
    }

    /// Its blocks in order.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Block<'a>> + use<'a> {
        let kernel = &self.code.kernel;
        let blocks = kernel.blocks()[self.routine().blocks.clone()].iter().enumerate();
        blocks
            .map(|(number, block)| Block { number, instructions: &kernel.instructions()[block.ids.clone()] })
    }

    /// The source line of one of its instructions, if it was compiled with `-lineinfo` or `-G`.
    pub fn source(&self, instruction: &Instruction) -> Result<Option<&'a SourceLine>> {
        Ok(self.sources(instruction)?.next())
    }

    /// That line, then the one into which its function was inlined, and so on outwards.
    pub fn sources(
        &self,
        instruction: &Instruction,
    ) -> Result<impl Iterator<Item = &'a SourceLine> + use<'a>> {
        self.check(instruction)?;
        let read = || SourceLines::read(&Cubin::parse(self.code.image.bytes())?, &self.code.kernel);
        Ok(self.code.lines.get_or_try_init(read)?.all_of(instruction))
    }

    /// The innermost of [those](Self::sources) that is not in a folder `include`, as the headers of CUDA are.
    /// So an `atomicAdd` is at the line that calls it.
    pub fn own_source(&self, instruction: &Instruction) -> Result<Option<&'a SourceLine>> {
        let own = self.sources(instruction)?.find(|source| !source.file.contains("/include/"));
        Ok(own.or(self.sources(instruction)?.last()))
    }

    /// The full text of one of its instructions. This may need nvdisasm, which takes a
    /// second for each kernel that is not in the cache: ask in `after_launch`, where the program does not wait.
    pub fn text(&self, instruction: &Instruction) -> Result<&'a str> {
        self.check(instruction)?;
        let text =
            self.code.text.get_or_init(|| nvdisasm::text(&self.code.kernel).map_err(|e| format!("{e:#}")));
        Ok(&text.as_ref().map_err(|problem| Error::msg(problem.clone()))?[instruction.id()])
    }

    /// Those of its calls that are known to go to a function of the driver's, each with its name: `malloc`, `vprintf`.
    pub fn external_calls(&self) -> Result<Vec<(&'a Instruction, String)>> {
        let kernel = &self.code.kernel;
        if kernel.outside() == gpuinst_sass::Outside::Nothing {
            return Ok(Vec::new());
        }
        let calls = kernel.external_calls(&Cubin::parse(self.code.image.bytes())?).into_iter();
        let own = calls.filter(|it| self.routine().ids.contains(&it.0));
        Ok(own.map(|(id, name)| (&kernel.instructions()[id], name)).collect())
    }

    fn architecture(&self) -> Result<u32> {
        Ok(Cubin::parse(self.code.image.bytes())?.architecture())
    }

    /// The shared address at which a block's own memory starts. From sm_90 on, the system has the KiB below it.
    pub fn shared_start(&self) -> Result<u32> {
        self.architecture().map(layout::reserved_shared_bytes)
    }

    /// The offset in constant bank 0 of each of its kernel's [arguments](crate::Starting::arguments).
    pub fn argument_offsets(&self) -> Result<Vec<u32>> {
        let first = layout::parameters_at(self.architecture()?);
        Ok(self.code.kernel.info().parameters.iter().map(|bytes| first + bytes.start).collect())
    }

    fn check(&self, instruction: &Instruction) -> Result<()> {
        anyhow::ensure!(
            self.code.holds(instruction),
            "the instruction belongs to another kernel than {}",
            self.name()
        );
        Ok(())
    }
}

/// A run of instructions that the same threads of a warp execute from first to last.
///
/// A block ends wherever threads may leave, part or meet: after a branch, call, return or exit, and
/// also after `BSYNC`, `WARPSYNC`, `BAR` and `YIELD`.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    number: usize,
    instructions: &'a [Instruction],
}

impl<'a> Block<'a> {
    /// Its number within its function, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its instructions in order. There is at least one.
    pub fn instructions(&self) -> &'a [Instruction] {
        self.instructions
    }

    /// Its first instruction.
    pub fn first(&self) -> &'a Instruction {
        &self.instructions[0]
    }
}
