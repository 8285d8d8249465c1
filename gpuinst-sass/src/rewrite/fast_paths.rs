//! Lays out fast paths. The run without calls stays in line. The slow path follows the section's code, where it takes
//! no room in the instruction cache.

use super::edits::{Edits, FastPath, clear_last_reuse};
use super::probing::Side;
use crate::arch::{Arch, Op, Word};
use crate::types::Refusal;

/// Whether both paths hold the run's last instruction. Otherwise they meet before it.
fn holds_last(path: &FastPath) -> bool {
    path.calls.contains_key(&(path.last, Side::After))
}

/// The fast paths of one section so far. Each has the indices of its branches, and of the word where the two paths meet.
#[derive(Default)]
pub struct FastPaths<'a>(Vec<(&'a FastPath, Vec<usize>, usize)>);

impl<'a> FastPaths<'a> {
    /// Comes ahead of all other code that runs before the instruction `id`.
    pub fn before(&mut self, code: &mut Vec<Word>, edits: &'a Edits, id: usize) {
        if let Some(path) = edits.fast_paths.get(&id) {
            clear_last_reuse(code);
            let add = |test| {
                code.extend(test);
                code.len() - 1
            };
            self.0.push((path, path.tests.iter().map(add).collect(), 0));
            code.extend(&path.restore);
        }
        self.meet(code, id, false);
    }

    /// Notes where the paths meet, if that is here: before the instruction `id`, or after all the code behind it.
    pub fn meet(&mut self, code: &mut [Word], id: usize, is_after: bool) {
        if let Some(last) = self.0.last_mut().filter(|(it, ..)| it.last == id && holds_last(it) == is_after) {
            clear_last_reuse(code);
            last.2 = code.len();
        }
    }

    /// Adds the slow paths. Gives the id and the offset of each instruction's second copy.
    pub fn finish(
        self,
        arch: &Arch,
        code: &mut Vec<Word>,
        edits: &Edits,
    ) -> Result<Vec<(usize, u32)>, Refusal> {
        let mut copies = Vec::new();
        for (path, branches, meeting) in self.0 {
            for branch in branches {
                code[branch] = arch.retarget(code[branch], branch, code.len())?;
            }
            code.extend(&path.restore);
            for id in path.first..=path.last {
                code.extend(path.calls.get(&(id, Side::Before)).into_iter().flatten());
                if id < path.last || holds_last(path) {
                    code.extend(edits.before.get(&id).into_iter().flatten());
                    copies.push((id, (code.len() * Word::SIZE) as u32));
                    code.push(edits.words[id].without_reuse());
                    code.extend(path.calls.get(&(id, Side::After)).into_iter().flatten());
                }
            }
            code.push(arch.retarget(arch.single(Op::Branch), code.len(), meeting)?);
        }
        Ok(copies)
    }
}
