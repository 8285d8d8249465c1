//! Where a statement sends its threads.

use super::syntax::{Statement, Term};
use crate::arch::Flow;
use crate::types::Family::*;
use crate::types::Guard;

impl Statement {
    /// An opcode that is not known ends its block, in case threads diverge or reconverge there.
    pub fn flow(&self) -> Flow {
        match self.family() {
            BRA | JMP => Flow::Jump,
            BRX | BRXU | JMX | JMXU => Flow::JumpIndirect,
            CALL if self.has("ABS") => Flow::CallAbsolute,
            CALL if self.calls_a_pointer() => Flow::CallIndirect,
            CALL => Flow::Call,
            RET | RTT => Flow::Return,
            EXIT | KILL => Flow::Exit,
            WARPSYNC if self.has("COLLECTIVE") => Flow::Jump,
            WARPSYNC | BSYNC | ENDCOLLECTIVE | BAR | YIELD | NANOSLEEP | BPT => Flow::Sync,
            _ if self.result_count().is_none() => Flow::Sync,
            _ => Flow::Next,
        }
    }

    /// The offset that its last operand names, if that is a place in its own section.
    pub fn target(&self) -> Option<u32> {
        let names_a_place = match self.family() {
            BRA | BSSY | LEPC => true,
            CALL => self.flow() == Flow::Call,
            WARPSYNC => self.has("COLLECTIVE"),
            _ => false,
        };
        match self.terms.last() {
            Some(&Term::Integer(offset)) if names_a_place => offset.try_into().ok(),
            _ => None,
        }
    }

    /// The predicates among its operands, less those that always hold.
    pub fn predicates(&self) -> Vec<Guard> {
        self.terms.iter().filter_map(Term::condition).collect()
    }

    /// Whether some threads may go on to the next instruction in spite of its flow.
    pub fn is_conditional(&self) -> bool {
        let by_warp = self.family() == WARPSYNC || self.has("DIV") || self.has("CONV");
        self.guard.is_some() || !self.predicates().is_empty() || by_warp
    }

    /// Whether a call takes its address from a register or a constant.
    pub fn calls_a_pointer(&self) -> bool {
        let is_pointer = |term: &Term| matches!(term, Term::Register(..) | Term::Constant { .. });
        self.terms.iter().any(|term| is_pointer(term) && !term.is_predicate())
    }
}
