//! A kernel with its callees as one list of instructions, and its control-flow graph.

use std::ops::Range;

use gpuinst_core::{Arithmetic, Control, Format, Function, Guard, Instruction, Register, RegisterSet};

/// `PT`.
pub const ALWAYS: Guard = Guard { predicate: Register::Predicate(7), negated: false };

pub struct Block {
    pub ids: Range<usize>,
    pub function: usize,
    /// Within its function, where a call leads to the block after it.
    pub predecessors: Vec<usize>,
    /// The functions that its last instruction may call.
    pub callees: Vec<usize>,
}

pub struct Code<'a> {
    pub functions: Vec<Function<'a>>,
    /// By id.
    pub instructions: Vec<&'a Instruction>,
    /// That of each instruction.
    pub arithmetic: Vec<Vec<Arithmetic>>,
    pub blocks: Vec<Block>,
}

impl<'a> Code<'a> {
    pub fn new(functions: impl Iterator<Item = Function<'a>>) -> Self {
        let functions: Vec<Function> = functions.collect();
        let instructions: Vec<&Instruction> = functions.iter().flat_map(Function::instructions).collect();
        let arithmetic = instructions.iter().map(|at| at.arithmetic()).collect();
        let (mut blocks, mut successors) = (Vec::new(), Vec::new());
        for (index, function) in functions.iter().enumerate() {
            for block in function.blocks() {
                let ids = block.first().id()..block.first().id() + block.instructions().len();
                blocks.push(Block { ids, function: index, predecessors: Vec::new(), callees: Vec::new() });
                successors.push(Vec::from_iter(function.successors(block).map(Instruction::id)));
            }
        }
        let mut code = Self { functions, instructions, arithmetic, blocks };
        code.link(&successors);
        code
    }

    /// `successors` has the ids to which threads may go from each block.
    fn link(&mut self, successors: &[Vec<usize>]) {
        let is_call = |code: &Self, block: usize| code.last_of(block).control() == Control::Call;
        for (block, ids) in successors.iter().enumerate() {
            if is_call(self, block) {
                let starts =
                    ids.iter().map(|&id| self.block_of(id)).filter(|&to| to > 0 && self.is_entry(to));
                self.blocks[block].callees = starts.map(|to| self.blocks[to].function).collect();
            }
        }
        for (block, ids) in successors.iter().enumerate() {
            let mut next: Vec<usize> = ids.iter().map(|&id| self.block_of(id)).collect();
            match self.last_of(block).control() {
                Control::Call if !self.blocks[block].callees.is_empty() => next = vec![block + 1],
                // A callee without a symbol counts as a part of its caller.
                Control::Return => {
                    next.retain(|&to| to == block + 1 || self.blocks[to - 1].callees.is_empty())
                }
                _ => {}
            }
            let function = self.blocks[block].function;
            for to in next {
                if let Some(to) = self.blocks.get_mut(to).filter(|to| to.function == function) {
                    to.predecessors.push(block);
                }
            }
        }
    }

    pub fn block_of(&self, id: usize) -> usize {
        self.blocks.partition_point(|block| block.ids.end <= id)
    }

    pub fn last_of(&self, block: usize) -> &'a Instruction {
        self.instructions[self.blocks[block].ids.end - 1]
    }

    /// Whether the block is the first of its function.
    pub fn is_entry(&self, block: usize) -> bool {
        block == 0 || self.blocks[block - 1].function != self.blocks[block].function
    }

    pub fn function_of(&self, id: usize) -> usize {
        self.blocks[self.block_of(id)].function
    }

    pub fn slice(&self, ids: Range<usize>) -> &'a [Instruction] {
        let all = self.functions[self.function_of(ids.start)].instructions();
        &all[ids.start - all[0].id()..ids.end - all[0].id()]
    }

    /// Whether `function` is the part of a division, reciprocal or root that the compiler calls for unusual operands,
    /// or a remainder, which counts as one operation in the same way.
    pub fn is_slow_path(&self, function: usize) -> bool {
        let name = self.functions[function].mangled_name();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is_part =
            has(&["__cuda_sm"]) && has(&["div_", "rcp_", "sqrt_"]) && has(&["_f32", "_f64", "dblrcp"]);
        function > 0 && (is_part || self.remainder(function).is_some())
    }

    /// The format of `function`, if it is one of C's remainders. Only code built with `-G` calls those.
    pub fn remainder(&self, function: usize) -> Option<Format> {
        match self.functions[function].mangled_name() {
            "fmodf" | "remainderf" => Some(Format::F32),
            "fmod" | "remainder" => Some(Format::F64),
            _ => None,
        }
    }

    /// What each function may write, with its callees.
    pub fn written_by_functions(&self) -> Vec<RegisterSet> {
        let own =
            |it: &Function| it.instructions().iter().fold(RegisterSet::EMPTY, |all, at| all | at.writes());
        let mut written: Vec<RegisterSet> = self.functions.iter().map(own).collect();
        loop {
            let before = written.clone();
            for block in &self.blocks {
                block.callees.iter().for_each(|&callee| written[block.function] |= before[callee]);
            }
            if written == before {
                return written;
            }
        }
    }
}
