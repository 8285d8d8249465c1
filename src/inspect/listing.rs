//! A kernel's code with its functions, blocks and source lines, and with what a tool adds to it.

use std::io::{self, Write};

use anyhow::Result;
use gpuinst_core::launcher::{self, Rewrite};
use gpuinst_results::print::{plural, printable};
use gpuinst_sass::{Cubin, Instruction, Kernel, SourceLines, demangle};

pub struct Listing {
    original: Kernel,
    lines: SourceLines,
    rewritten: Option<(Kernel, Rewrite)>,
    /// For each instruction that is shown.
    text: Vec<String>,
}

impl Listing {
    /// Clears `has_nvdisasm`, and says why, if nvdisasm is missing or fails.
    pub fn new(
        cubin: &Cubin,
        original: Kernel,
        rewrite: Option<Rewrite>,
        has_nvdisasm: &mut bool,
    ) -> Result<Self> {
        let decode = |rewrite: Rewrite| {
            anyhow::Ok((Kernel::decode(&Cubin::parse(&rewrite.cubin)?, &original.info().name)?, rewrite))
        };
        let rewritten = rewrite.map(decode).transpose()?;
        let shown = rewritten.as_ref().map_or(&original, |rewritten| &rewritten.0);
        let text = has_nvdisasm.then(|| launcher::disassemble(shown)).transpose().unwrap_or_else(|error| {
            crate::say(&format!("{error:#}; showing opcodes and registers only"));
            *has_nvdisasm = false;
            None
        });
        let text = text.unwrap_or_else(|| shown.instructions().iter().map(summary).collect());
        Ok(Self { lines: SourceLines::read(cubin, &original)?, original, rewritten, text })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (kernel, info) = (&self.original, self.original.info());
        writeln!(out, "{}", printable(&demangle(&info.name)))?;
        let instructions = plural(kernel.instructions().len() as u64, "instruction", "instructions");
        let blocks = plural(kernel.blocks().len() as u64, "block", "blocks");
        writeln!(out, "  {}: {instructions}, {blocks}, {} registers", printable(&info.name), info.registers)?;
        if let Some((new, Rewrite { held, direct, calls, spilling_calls, .. })) = &self.rewritten {
            let registers = new.info().registers;
            let probes = match calls {
                0 => String::new(),
                _ => format!("calls to probes: {calls}, of which {spilling_calls} save registers; "),
            };
            writeln!(
                out,
                "  rewritten: {registers} registers; counters: {held} in uniform registers, {direct} in memory; {probes}+ marks added code"
            )?;
        }

        let shown = self.rewritten.as_ref().map_or(kernel, |rewritten| &rewritten.0).instructions();
        let mut rest = shown.iter().peekable();
        let mut line = None;
        for (index, routine) in kernel.routines().iter().enumerate() {
            if index > 0 {
                writeln!(out, "callee {}", printable(&demangle(&routine.name)))?;
            }
            for (number, block) in kernel.blocks()[routine.blocks.clone()].iter().enumerate() {
                for instruction in &kernel.instructions()[block.ids.clone()] {
                    if instruction.offset() == 0 && instruction.id() > 0 {
                        self.write_added(out, std::iter::from_fn(|| rest.next_if(|new| new.offset() != 0)))?;
                    }
                    if instruction.id() == block.ids.start {
                        writeln!(out, "block {number}")?;
                    }
                    let source = self.lines.of(instruction);
                    if let Some(source) = source.filter(|_| std::mem::replace(&mut line, source) != source) {
                        writeln!(out, "    // {}", printable(&source.to_string()))?;
                    }
                    let offset = self
                        .rewritten
                        .as_ref()
                        .map_or(instruction.offset(), |new| new.1.offsets[instruction.id()]);
                    self.write_added(out, std::iter::from_fn(|| rest.next_if(|new| new.offset() < offset)))?;
                    rest.next()
                        .iter()
                        .try_for_each(|new| writeln!(out, "    /*{offset:04x}*/ {}", self.text[new.id()]))?;
                }
            }
        }
        self.write_added(out, rest)?;
        writeln!(out)
    }

    fn write_added<'a>(
        &self,
        out: &mut impl Write,
        added: impl Iterator<Item = &'a Instruction>,
    ) -> io::Result<()> {
        let added: Vec<&Instruction> = added.collect();
        let is_slot = |instruction: &&&Instruction| instruction.opcode().as_str() == "BRA";
        let table = added.iter().take_while(is_slot).count();
        let table = if added.first().is_some_and(|first| first.offset() == 0) { table } else { 0 };
        if table > 0 {
            writeln!(out, "  + /*0000*/ {table} branches that forward each old offset to its new place")?;
        }
        added[table..]
            .iter()
            .try_for_each(|new| writeln!(out, "  + /*{:04x}*/ {}", new.offset(), self.text[new.id()]))
    }
}

/// What can be said of an instruction without nvdisasm.
fn summary(instruction: &Instruction) -> String {
    let mut text = instruction.guard().map(|guard| format!("{guard} ")).unwrap_or_default()
        + instruction.opcode().as_str();
    text.extend(instruction.target().map(|target| format!(" {target:#x}")));
    for (what, set) in [("writes", instruction.writes()), ("reads", instruction.reads())] {
        text.extend((!set.is_empty()).then(|| format!("  {what} {set:?}")));
    }
    text
}
