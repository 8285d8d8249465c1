//! The code of the converged path: its blocks in their old order, the code at its exits, and then the stubs of rare edges.

use rustc_hash::FxHashMap;

use super::ending::Ending;
use super::plan::{ConvergedPath, Edge, Kind};
use crate::analysis::Kernel;
use crate::arch::{Arch, Op, Word};
use crate::rewrite::edits::{ConvergedCode, Edits, clear_last_reuse};
use crate::types::{Guard, Refusal};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    Block(usize),
    /// By its index in the edits.
    Epilogue(usize),
    /// By its index among the stubs.
    Stub(usize),
    /// The instruction with this id in the general code.
    General(usize),
    /// Where that code starts.
    Start,
}

/// The code that runs on an edge, and the id of the instruction before which it goes if the edge is a block's body.
pub type EdgeCode<'a> = dyn Fn(&Edge) -> Result<(usize, Vec<Word>), Refusal> + 'a;

struct Assembler<'a> {
    kernel: &'a Kernel,
    arch: &'static Arch,
    edits: &'a Edits,
    code_on: &'a EdgeCode<'a>,
    epilogue_of: FxHashMap<usize, usize>,
    code: ConvergedCode,
    labels: FxHashMap<Label, usize>,
    jumps: Vec<(usize, Label)>,
    /// Each with where it then goes. With no such place, it exits.
    stubs: Vec<(Vec<Word>, Option<Label>)>,
}

/// `edits` has the kernel's instructions and the code at its exits.
pub fn assemble(
    kernel: &Kernel,
    path: &ConvergedPath,
    edits: &Edits,
    code_on: &EdgeCode,
) -> Result<ConvergedCode, Refusal> {
    let (code, labels, jumps, stubs) = Default::default();
    let (arch, epilogue_of) = (kernel.arch(), edits.epilogue_of_exits());
    let mut it = Assembler { kernel, arch, edits, code_on, epilogue_of, code, labels, jumps, stubs };
    if !path.holds_entry() {
        it.go_to(Some(Label::Start));
    }
    let mut entries = Vec::new();
    let mut blocks = path.edges.chunk_by(|a, b| a.block == b.block).peekable();
    while let Some([enter, body, out @ ..]) = blocks.next() {
        let ids = kernel.blocks()[body.block].ids.clone();
        entries.push((ids.start, it.label_for(enter)?));
        it.place(Label::Block(body.block));
        let (place, counting) = code_on(body)?;
        for id in ids.clone() {
            it.add(if id == place { &counting } else { &[] });
            if id + 1 < ids.end {
                it.copy(id);
            }
        }
        it.end_block(ids.end - 1, path.endings[body.block], out, blocks.peek().map(|next| next[0].block))?;
    }
    for (index, (_, epilogue)) in edits.epilogues.iter().enumerate() {
        let label = Label::Epilogue(index);
        if it.jumps.iter().any(|jump| jump.1 == label) || it.stubs.iter().any(|stub| stub.1 == Some(label)) {
            it.place(label);
            it.add(epilogue);
        }
    }
    for (index, (words, then)) in std::mem::take(&mut it.stubs).into_iter().enumerate() {
        it.place(Label::Stub(index));
        it.add(&words);
        it.go_to(then);
    }

    let Assembler { mut code, labels, jumps, .. } = it;
    for (at, label) in jumps {
        match label {
            Label::General(id) => code.leaving.push((at, Some(id))),
            Label::Start => code.leaving.push((at, None)),
            _ => code.words[at] = arch.retarget(code.words[at], at, labels[&label])?,
        }
    }
    code.entries = entries.into_iter().map(|(id, label)| (id, labels[&label])).collect();
    Ok(code)
}

impl Assembler<'_> {
    /// Adds what stands for the instruction `id`, the last of its block. `following` is the block that comes next.
    fn end_block(
        &mut self,
        id: usize,
        ending: Ending,
        out: &[Edge],
        following: Option<usize>,
    ) -> Result<(), Refusal> {
        let (arch, word) = (self.arch, self.edits.words[id]);
        let find = |is_it: fn(Kind) -> bool| out.iter().find(|edge| is_it(edge.kind));
        let (next, taken) = (find(|it| matches!(it, Kind::Next(_))), find(|it| matches!(it, Kind::Taken(_))));
        let (exit, leave) = (find(|it| it == Kind::Exit), find(|it| it == Kind::Leave));
        let if_all = arch.single_for(Op::BranchIfAll, word).no_sooner_than(word);
        let only_guard = word.guard().filter(|_| arch.branches.predicates(word).is_empty());

        // The edge that warps take if they pass all the branches.
        let rest = match (ending, next, taken) {
            (Ending::Next, Some(_), _) => {
                self.copy(id);
                next
            }
            (Ending::Jump(_), _, Some(_)) => {
                self.add(&[arch.single(Op::Nop).in_place_of(word)]);
                taken
            }
            (Ending::Branch(to), ..) => match (only_guard, next, taken) {
                (Some(guard), None, Some(_)) if following == Some(to) => {
                    self.branch_if_any(&[guard.inverse()], word, leave)?;
                    taken
                }
                _ => {
                    self.branch(if_all, taken)?;
                    let leave = leave.filter(|_| next.is_some());
                    match arch.features.branch_if_any {
                        true => {
                            self.branch(arch.single_for(Op::BranchIfAny, word).no_sooner_than(word), leave)?
                        }
                        false => {
                            self.branch_if_any(&self.kernel.instructions()[id].conditions(), word, leave)?
                        }
                    }
                    next
                }
            },
            (Ending::UniformBranch(_), ..) => {
                self.branch(word, taken.or(leave))?;
                next
            }
            (Ending::DivergenceTest, Some(_), _) => {
                self.branch(arch.branches.with_conditions_of(word, arch.single(Op::Branch)), leave)?;
                next
            }
            (Ending::ConditionalCall(guard), Some(_), _) => {
                self.branch_if_any(&[guard], word, leave)?;
                next
            }
            (Ending::ConditionalExit, ..) => {
                let has_work = |edge: &&Edge| edge.counter.is_some() || self.epilogue_of.contains_key(&id);
                self.branch(if_all, exit.filter(has_work))?;
                self.add(&[word]);
                next
            }
            (Ending::Exit, ..) => exit,
            _ => None,
        };
        let edge = rest.or(leave).expect("a block that lacks one of its edges has one that leaves");
        if edge.kind == Kind::Leave && edge.weight == 0 {
            return self.branch(arch.single(Op::Branch), Some(edge));
        }
        self.add(&(self.code_on)(edge)?.1);
        match self.destination(edge) {
            Some(Label::Block(block)) if following == Some(block) => {}
            None => self.add(&[word]),
            then => self.go_to(then),
        }
        Ok(())
    }

    /// Where `edge` leads, or `None` if it is an exit with no epilogue.
    fn destination(&self, edge: &Edge) -> Option<Label> {
        let last = self.kernel.blocks()[edge.block].ids.end - 1;
        match edge.kind {
            Kind::Enter | Kind::Body => Some(Label::Block(edge.block)),
            Kind::Next(to) | Kind::Taken(to) => Some(Label::Block(to)),
            Kind::Exit => self.epilogue_of.get(&last).copied().map(Label::Epilogue),
            Kind::Leave => Some(Label::General(last)),
        }
    }

    /// What a branch must name to take `edge`.
    fn label_for(&mut self, edge: &Edge) -> Result<Label, Refusal> {
        let ((_, words), then) = ((self.code_on)(edge)?, self.destination(edge));
        Ok(then.filter(|_| words.is_empty()).unwrap_or_else(|| {
            self.stubs.push((words, then));
            Label::Stub(self.stubs.len() - 1)
        }))
    }

    /// Adds the branch `word`, if there is an edge for it to take.
    fn branch(&mut self, word: Word, edge: Option<&Edge>) -> Result<(), Refusal> {
        if let Some(edge) = edge {
            let label = self.label_for(edge)?;
            self.jumps.push((self.code.words.len(), label));
            self.add(&[word]);
        }
        Ok(())
    }

    /// The same for a branch that is taken if `conditions` hold in any thread. It stands for `old`.
    fn branch_if_any(&mut self, conditions: &[Guard], old: Word, edge: Option<&Edge>) -> Result<(), Refusal> {
        let mut words = self.arch.branch_if_any(conditions)?;
        words[0] = words[0].no_sooner_than(old);
        let last = words.pop().expect("it ends in a branch");
        self.add(if edge.is_some() { &words } else { &[] });
        self.branch(last, edge)
    }

    fn go_to(&mut self, label: Option<Label>) {
        self.jumps.extend(label.map(|label| (self.code.words.len(), label)));
        self.add(&[self.arch.single(if label.is_some() { Op::Branch } else { Op::Exit })]);
    }

    fn place(&mut self, label: Label) {
        clear_last_reuse(&mut self.code.words);
        self.labels.insert(label, self.code.words.len());
    }

    fn copy(&mut self, id: usize) {
        self.code.copies.push((id, self.code.words.len()));
        self.code.words.push(self.edits.words[id]);
    }

    fn add(&mut self, words: &[Word]) {
        if !words.is_empty() {
            clear_last_reuse(&mut self.code.words);
            self.code.words.extend(words);
        }
    }
}
