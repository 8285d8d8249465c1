//! Lays a section out again with code added between its instructions.
//!
//! Return addresses, jump tables and function pointers hold old offsets, mostly with no relocation to
//! tell us where. So a section that has any keeps its old extent as a forwarding table, in which each
//! slot branches to the new place of the instruction that stood there.

use rustc_hash::FxHashMap;

use crate::code::kernel::CodeSection;
use crate::sm90::emit;
use crate::sm90::flow::{self, Flow};
use crate::sm90::word::Word;
use crate::{Instruction, Kernel, Refusal};

/// The instruction cache reads ahead, so ptxas pads code to this many words, and by no fewer.
const PADDING: usize = 8;

#[derive(Debug, Default)]
pub struct Edits {
    /// Runs once, before the kernel's first instruction.
    pub prologue: Vec<Word>,
    /// Runs before the instruction with this id, however that is reached.
    pub before: FxHashMap<usize, Vec<Word>>,
    /// The ids of exits, and code that runs in their place when they end every active thread.
    pub epilogues: Vec<(Vec<usize>, Vec<Word>)>,
}

pub struct Layout {
    pub words: Vec<Word>,
    /// For each original instruction, the new offset of the code added before it.
    pub entries: Vec<u32>,
    /// For each original instruction, its own new offset.
    pub places: Vec<u32>,
    /// The offsets of the epilogues' own exits.
    pub added_exits: Vec<u32>,
}

/// `is_pointed_into` says that a relocation names a place in the section, such as a return address.
pub fn lay_out(
    kernel: &Kernel,
    section: &CodeSection,
    words: &[Word],
    edits: &Edits,
    is_pointed_into: bool,
) -> Result<Layout, Refusal> {
    let instructions = &kernel.instructions()[section.ids.clone()];
    let by_register =
        |i: &Instruction| matches!(i.flow, Flow::Return | Flow::JumpIndirect | Flow::CallIndirect);
    let has_table = is_pointed_into || instructions.iter().any(by_register);
    let table = if has_table { instructions.len() } else { 0 };
    let here = |code: &[Word]| {
        let bytes = code.len() * Instruction::SIZE;
        u32::try_from(bytes).or(Err(Refusal::Overflow { field: "the size of the code", value: bytes as i64 }))
    };
    let aim = |code: &mut [Word], at: u32, target: i64| {
        let word = &mut code[at as usize / Instruction::SIZE];
        flow::aim(*word, at as usize, target).map(|aimed| *word = aimed)
    };
    let epilogues: Vec<_> =
        edits.epilogues.iter().filter(|(exits, _)| section.ids.contains(&exits[0])).collect();
    let epilogue_of: FxHashMap<usize, usize> = epilogues
        .iter()
        .enumerate()
        .flat_map(|(n, (exits, _))| exits.iter().map(move |&id| (id, n)))
        .collect();

    let mut code = vec![emit::branch(); table];
    let start = here(&code)?;
    if section.ids.start == 0 {
        code.extend(&edits.prologue);
    }
    let (mut entries, mut places, mut leaving) = (Vec::new(), Vec::new(), Vec::new());
    for id in section.ids.clone() {
        entries.push(here(&code)?);
        code.extend(edits.before.get(&id).into_iter().flatten());
        if let Some(&epilogue) = epilogue_of.get(&id) {
            leaving.push((here(&code)?, epilogue));
            code.push(emit::branch_if_all_leave(words[id]));
        }
        places.push(here(&code)?);
        let interrupted = edits.before.contains_key(&(id + 1)) || epilogue_of.contains_key(&(id + 1));
        code.push(if interrupted { words[id].without_reuse() } else { words[id] });
    }
    let (mut starts, mut added_exits) = (Vec::new(), Vec::new());
    for (_, epilogue) in epilogues {
        starts.push(here(&code)?);
        for &word in epilogue {
            added_exits.extend((word.form() == emit::exit().form()).then_some(here(&code)?));
            code.push(word);
        }
    }

    for (instruction, &place) in instructions.iter().zip(&places) {
        let Some(old) = flow::target(instruction.word, instruction.offset()) else { continue };
        let new = match section.id_at(old) {
            _ if flow::adds_register(instruction.word) => old,
            Some(id) => entries[id - section.ids.start].into(),
            // A place where threads would meet or return, after a call or trap that ends them all.
            None if old == (instructions.len() * Instruction::SIZE) as i64 => here(&code)?.into(),
            None => return Err(instruction.refuse("names a place outside its code")),
        };
        aim(&mut code, place, new)?;
    }
    for (at, epilogue) in leaving {
        aim(&mut code, at, starts[epilogue].into())?;
    }
    for (slot, &entry) in entries[..table].iter().enumerate() {
        aim(&mut code, (slot * Instruction::SIZE) as u32, if slot == 0 { start } else { entry }.into())?;
    }

    let end = here(&code)?;
    code.push(emit::branch());
    aim(&mut code, end, end.into())?;
    code.resize(code.len().next_multiple_of(PADDING) + PADDING, emit::nop());
    Ok(Layout { words: code, entries, places, added_exits })
}
