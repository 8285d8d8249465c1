//! Lays a section out again with code added between its instructions.
//!
//! Return addresses, jump tables and function pointers hold old offsets, mostly with no relocation to
//! tell us where. So a section that has any keeps its old extent as a forwarding table, in which each
//! slot branches to the new place of the instruction that stood there.

use rustc_hash::FxHashMap;

use super::appendix;
use super::edits::{ConvergedCode, Edits};
use super::fast_paths::FastPaths;
use crate::analysis::{Block, CodeSection, Kernel};
use crate::arch::{Arch, Flow, Op, Word};
use crate::decode::{Control, Instruction};
use crate::types::Refusal;

/// The instruction cache reads ahead, so ptxas pads code to a multiple of this many words, and by no fewer.
const PADDING: usize = 8;

pub struct Layout {
    pub words: Vec<Word>,
    /// For each original instruction, the new offset of all the code added before it, and its own.
    pub entries: Vec<u32>,
    pub places: Vec<u32>,
    /// The id and the offset of each copy of an instruction, on a slow path or on the converged path.
    pub copies: Vec<(usize, u32)>,
    /// The offsets of the exits in epilogues and on the converged path.
    pub added_exits: Vec<u32>,
}

impl Layout {
    /// The offset of each indirect branch in added code, with the table of branches into which it leads.
    pub fn added_tables(&self, arch: &Arch) -> impl Iterator<Item = (u32, Vec<u32>)> {
        (0..).step_by(Word::SIZE).zip(&self.words).filter_map(|(at, &word)| {
            (arch.branches.jumps_indirectly(word) && self.places.binary_search(&at).is_err()).then_some(())?;
            let base = u32::try_from(arch.branches.target(word, at)?).ok()?;
            let table = self.words.get(base as usize / Word::SIZE..)?;
            let branches = table.iter().take_while(|&&word| arch.has_form(word, Op::Branch)).count();
            Some((at, (base..).step_by(Word::SIZE).take(branches).collect()))
        })
    }
}

/// The indices of the words at which threads arrive for one original instruction.
#[derive(Clone, Copy)]
struct Arrivals {
    /// By going on from the one before it, or by returning to there.
    resumed: usize,
    /// From another function.
    entered: usize,
    /// By a branch.
    branched: usize,
    /// From the converged path, after the added code.
    left: usize,
}

/// `is_pointed_into` says that a relocation names a place in the section, such as a return address.
pub fn lay_out(
    kernel: &Kernel,
    section: &CodeSection,
    edits: &Edits,
    own_addresses: &FxHashMap<usize, usize>,
    is_pointed_into: bool,
) -> Result<Layout, Refusal> {
    let (arch, instructions) = (kernel.arch(), &kernel.instructions()[section.ids.clone()]);
    let by_register =
        |i: &Instruction| matches!(i.flow, Flow::Return | Flow::JumpIndirect | Flow::CallIndirect);
    let table = if is_pointed_into || instructions.iter().any(by_register) { instructions.len() } else { 0 };
    let retarget =
        |code: &mut [Word], at: usize, to| arch.retarget(code[at], at, to).map(|new| code[at] = new);
    let add = |code: &mut Vec<Word>, edits: &FxHashMap<usize, Vec<Word>>, id: usize| {
        let start = code.len();
        code.extend(edits.get(&id).into_iter().flatten());
        start
    };
    let epilogue_of = edits.epilogue_of_exits();
    let none = ConvergedCode::default();
    let (prologue, converged) =
        if section.ids.start == 0 { (&edits.prologue[..], &edits.converged) } else { (&[][..], &none) };

    // Relative returns can be given another base, and then no warp has to start with a jump over the table.
    let is_relative_return =
        |i: &Instruction| i.flow == Flow::Return && arch.branches.target(i.word, i.offset()) == Some(0);
    let is_table_later = !converged.words.is_empty()
        && !is_pointed_into
        && instructions.iter().all(|i| !by_register(i) || is_relative_return(i));
    let slots = vec![arch.single(Op::Branch); table];
    let mut code = if is_table_later { Vec::new() } else { slots.clone() };
    let start = code.len();
    code.extend(prologue);
    let on_path = code.len()..code.len() + converged.words.len();
    code.extend(&converged.words);
    let table_at = if is_table_later { code.len() } else { 0 };
    code.extend(slots.iter().filter(|_| is_table_later));
    let (mut arrivals, mut places, mut leaving) = (Vec::new(), Vec::new(), Vec::new());
    let (mut resumed, mut fast_paths) = (code.len(), FastPaths::default());
    for id in section.ids.clone() {
        let (word, entered) = (edits.words[id], add(&mut code, &edits.on_entry, id));
        let branched = code.len();
        if let Some(entry) = converged.entries.get(&id) {
            code.push(arch.retarget(arch.single(Op::BranchIfConverged), branched, on_path.start + entry)?);
        }
        fast_paths.before(&mut code, edits, id);
        add(&mut code, &edits.before, id);
        arrivals.push(Arrivals { resumed, entered, branched, left: code.len() });
        if let Some(&epilogue) = epilogue_of.get(&id) {
            leaving.push((code.len(), epilogue));
            let branch = if arch.branches.is_conditional(word) { Op::BranchIfAll } else { Op::Branch };
            code.push(arch.single_for(branch, word));
            add(&mut code, &edits.partial_exits, id);
        }
        places.push(code.len());
        let precedes_added = edits.before.contains_key(&(id + 1))
            || epilogue_of.contains_key(&(id + 1))
            || converged.entries.contains_key(&(id + 1));
        code.push(if precedes_added || edits.after.contains_key(&id) { word.without_reuse() } else { word });
        resumed = add(&mut code, &edits.after, id);
        fast_paths.meet(&mut code, id, true);
    }
    for &(at, id) in &converged.leaving {
        let target = id.map_or(arrivals[0].entered, |id| arrivals[id].left);
        retarget(&mut code, on_path.start + at, target)?;
    }
    let mut copies = fast_paths.finish(arch, &mut code, edits)?;
    copies.extend(converged.copies.iter().map(|&(id, at)| (id, ((on_path.start + at) * Word::SIZE) as u32)));
    let (first_epilogue, mut starts) = (code.len(), Vec::new());
    for (exits, epilogue) in &edits.epilogues {
        starts.push(code.len());
        code.extend(epilogue.iter().filter(|_| section.ids.contains(&exits[0])));
    }
    let added = on_path.chain(first_epilogue..code.len());
    let exits = Vec::from_iter(added.filter(|&at| arch.has_form(code[at], Op::Exit)));

    appendix::add_probes(arch, &mut code, &places, &edits.bodies)?;

    let (end, routine_of) = (code.len(), |id| kernel.routines().partition_point(|it| it.ids.end <= id));
    let mut returns = Vec::new();
    let copied =
        copies.iter().map(|&(id, offset)| (&kernel.instructions()[id], offset as usize / Word::SIZE));
    for (instruction, place) in instructions.iter().zip(places.iter().copied()).chain(copied) {
        if let Some(&call) = own_addresses.get(&instruction.id()) {
            let back = arrivals.get(call + 1 - section.ids.start).map_or(end, |it| it.resumed);
            returns.push((place, call + 1 - instruction.id(), back));
        }
        let Some(old) = arch.branches.target(instruction.word, instruction.offset()) else { continue };
        let new = match section.id_at(old).map(|id| (id, arrivals[id - section.ids.start])) {
            _ if arch.branches.adds_register(instruction.word) => None,
            Some((id, Arrivals { resumed, entered, branched, .. })) => Some(match instruction.control() {
                Control::Branch if routine_of(id) == routine_of(instruction.id()) => branched,
                Control::Branch | Control::Call => entered,
                _ => resumed,
            }),
            // A place where threads would meet or return, after a call or trap that ends them all.
            None if old == (instructions.len() * Word::SIZE) as i64 => Some(end),
            None => return Err(instruction.refuse("names a place outside its code")),
        };
        let target = new.map_or(old + (table_at * Word::SIZE) as i64, |new| (new * Word::SIZE) as i64);
        code[place] = arch.branches.retarget(code[place], place * Word::SIZE, target)?;
    }
    leaving.into_iter().try_for_each(|(at, epilogue)| retarget(&mut code, at, starts[epilogue]))?;
    for (slot, arrival) in arrivals[..table].iter().enumerate() {
        let target = match slot.checked_sub(1).map(|before| &instructions[before]) {
            None => start,
            Some(call) if returns_to_added_code(kernel, call, edits)? => arrival.resumed,
            Some(_) => arrival.entered,
        };
        retarget(&mut code, table_at + slot, target)?;
    }

    for (place, distance, back) in returns {
        appendix::move_own_address(arch, &mut code, place, distance, back)?;
    }
    appendix::shorten_loops(arch, &mut code)?;

    pad(arch, &mut code)?;
    let bytes = (code.len() * Word::SIZE) as i64;
    u32::try_from(bytes).or(Err(Refusal::Overflow { field: "the size of the code", value: bytes }))?;
    let offsets = |indices: Vec<usize>| indices.into_iter().map(|at| (at * Word::SIZE) as u32).collect();
    let entries = offsets(arrivals.iter().map(|arrival| arrival.entered).collect());
    Ok(Layout { words: code, entries, places: offsets(places), copies, added_exits: offsets(exits) })
}

/// Ends a section as ptxas does.
pub fn pad(arch: &Arch, code: &mut Vec<Word>) -> Result<(), Refusal> {
    code.push(arch.retarget(arch.single(Op::Branch), code.len(), code.len())?);
    code.resize(code.len().next_multiple_of(PADDING) + PADDING, arch.single(Op::Nop));
    Ok(())
}

/// Whether `call` is a call with code after it, to which the next slot of the table must lead.
fn returns_to_added_code(kernel: &Kernel, call: &Instruction, edits: &Edits) -> Result<bool, Refusal> {
    let next = call.id() + 1;
    // A call that ends its function does not return.
    let is_last = || kernel.routines().iter().any(|routine| routine.ids.start == next);
    if !edits.after.contains_key(&call.id()) || call.control() != Control::Call || is_last() {
        return Ok(false);
    }
    let (graph, block) = (&kernel.graph, kernel.graph.block_of(next));
    let jumps_there = |(from, to): (&Block, &Vec<usize>)| {
        kernel.instructions()[from.ids.end - 1].flow == Flow::JumpIndirect && to.contains(&block)
    };
    match graph.blocks.iter().zip(&graph.successors).any(jumps_there) {
        true => Err(call.refuse("cannot have a probe after it, because a jump table leads there too")),
        false => Ok(true),
    }
}
