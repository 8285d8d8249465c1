//! Watches the stores, atomics and copies that may take a floating-point result towards global memory.

use gpuinst_core::{AccessKind, CopySide, Instruction, Space};

use super::sums::{summed, tile_sums};
use super::{Chooser, Role};
use crate::checks::Kind;
use crate::classes::Encoding;
use crate::flow::{Checkpoint, Node, stored_registers};
use crate::gaps::Gap;

/// One call looks at so many words of a store.
const STORED_WORDS: usize = 4;

impl Chooser<'_> {
    pub(super) fn watch_store(&mut self, at: &Instruction) {
        let (id, accesses) = (at.id(), at.accesses());
        if at.opcode().as_str().starts_with("LDGMC") && summed(at).is_some() {
            return self.watch_gap(id, Gap::MultimemSum);
        }
        let Some(access) =
            accesses.iter().find(|it| matches!(it.kind, AccessKind::Store | AccessKind::Atomic))
        else {
            return;
        };
        let is_at = |node: Node, checkpoint: Checkpoint| {
            let edges = self.flow.leaving[node].iter().map(|&it| &self.flow.edges[it]);
            edges.filter(|it| it.checkpoint == Some(checkpoint)).any(|it| !self.leads_out[it.to].is_empty())
        };
        if at.bulk_copy().is_some() {
            let is_checked = self.flow.encodings[self.flow.shared].iter().next().is_some();
            if is_checked && is_at(self.flow.shared, Checkpoint::Tile(id)) {
                let watch = self.add_watch(id, vec![self.flow.shared], Role::Witness);
                self.at_checkpoint.insert(Checkpoint::Tile(id), watch);
                self.add_check(id, watch, Kind::Copies);
            }
            return self.watch_tile_sums(at);
        }
        let (registers, bytes, summed) = (stored_registers(at), access.bytes.unwrap_or(4).min(4), summed(at));
        let node = |word: usize| {
            self.values.read(id, registers[word]).filter(|&it| is_at(it, Checkpoint::Word(id, word)))
        };
        let nodes: Vec<Option<Node>> = (0..registers.len()).map(node).collect();
        let holds = |word: usize, encoding: Encoding| {
            let has = |encoding| nodes[word].is_some_and(|node| self.flow.encodings[node].contains(encoding));
            match summed {
                Some(summed) => encoding == summed && (encoding != Encoding::F64 || word % 2 == 1),
                None => has(encoding) && encoding.bytes().min(4) <= bytes,
            }
        };
        let mut kinds = Vec::new();
        for first in (0..registers.len()).step_by(STORED_WORDS) {
            for encoding in Encoding::ALL {
                let word = |word| holds(word, encoding).then_some(registers[word]);
                let words: Vec<_> = (first..registers.len()).take(STORED_WORDS).map(word).collect();
                if words.iter().any(Option::is_some) {
                    let space = access.space;
                    let is_summed =
                        matches!(space, Space::Shared | Space::Generic) && self.announced.contains(&encoding);
                    kinds.push((first, Kind::Stores { words, encoding, bytes, space, is_summed }));
                }
            }
        }
        if kinds.is_empty() {
            return;
        }
        let watches = Vec::from_iter(
            nodes.iter().map(|node| self.add_watch(id, node.iter().copied().collect(), Role::Witness)),
        );
        self.at_checkpoint
            .extend(watches.iter().enumerate().map(|(word, &watch)| (Checkpoint::Word(id, word), watch)));
        kinds.into_iter().for_each(|(first, kind)| self.add_check(id, watches[first], kind));
        if let Some(encoding) = summed {
            let watch = self.add_watch(id, vec![self.flow.out], Role::Atomic(watches));
            self.add_check(id, watch, Kind::Adds { words: registers, encoding });
        }
    }

    fn watch_tile_sums(&mut self, at: &Instruction) {
        let (id, mut unannounced) = (at.id(), tile_sums(at));
        let is_im2col = |side: &CopySide| matches!(side, CopySide::Tensor { is_im2col: true, .. });
        if unannounced.is_empty() || !self.checks_tile_sums {
            return;
        } else if at.bulk_copy().is_some_and(|copy| copy.sides.iter().any(is_im2col)) {
            return self.watch_gap(id, Gap::PixelSum);
        }
        unannounced.retain(|it| !self.announced.contains(it));
        let addends = Vec::from_iter(self.at_checkpoint.get(&Checkpoint::Tile(id)).copied());
        let watch = self.add_watch(id, vec![self.flow.out], Role::Atomic(addends));
        self.add_check(id, watch, Kind::AddsTile { encoding: summed(at), unannounced });
    }
}
