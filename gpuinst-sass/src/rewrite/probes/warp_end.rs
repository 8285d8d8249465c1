//! The code that tells when a warp's last threads exit.
//!
//! A uniform register has a bit for each lane that has not exited. Exiting threads clear their bits and test the rest
//! with no branch in between, so exactly one group of a diverged warp finds it empty.

use super::allocation::Place;
use crate::analysis::Kernel;
use crate::arch::{Arch, Op, Scheduler, Word};
use crate::decode::Instruction;
use crate::rewrite::edits::Usage;
use crate::rewrite::increment::lanes_where;
use crate::types::{Guard, Refusal, Register, RegisterSet};

/// The pairs that the rewriter needs for itself and for the probes.
const PAIRS_LEFT: usize = 2;

impl Kernel {
    /// `count` uniform pairs that keep their values from a warp's start to its end, if the kernel can spare
    /// them and can be rewritten with a [`WarpEnd`](crate::probing::WarpEnd).
    #[doc(hidden)]
    pub fn pairs_for_warps(&self, count: usize) -> Option<Vec<Register>> {
        (!self.is_from_text() && !self.runs_unseen_code()).then(|| self.plain_exits())??;
        let free = Vec::from_iter(self.arch().uniform_pairs_besides(self.named_registers()).rev());
        (free.len() >= count + PAIRS_LEFT).then(|| free[..count].into())
    }
}

/// The uniform register with the lanes that have not exited, and two that hold nothing between exits.
pub struct Lanes {
    pub arch: &'static Arch,
    pub left: u8,
    pub scratch: [u8; 2],
}

impl Lanes {
    /// Starts code that leaves in `to` the active lanes in which `guard` holds.
    fn ballot(&self, to: u8, guard: Option<Guard>) -> Scheduler {
        let mut code = Scheduler::new(self.arch, 0);
        code.private = self.scratch.into_iter().chain([self.left]).map(Register::Uniform).collect();
        lanes_where(&mut code, to, guard);
        code
    }

    pub fn at_start(&self) -> Result<Vec<Word>, Refusal> {
        self.ballot(self.left, None).finish()
    }

    /// Runs before `exit` if some of the active threads go on.
    pub fn when_some_exit(&self, exit: &Instruction) -> Result<Vec<Word>, Refusal> {
        let (conditions, [leaving, also]) = (exit.conditions(), self.scratch);
        let Some(&first) = conditions.first() else { return Ok(Vec::new()) };
        let mut code = self.ballot(leaving, Some(first));
        if let Some(&second) = conditions.get(1) {
            lanes_where(&mut code, also, Some(second));
            code.push(Op::UAnd(leaving, also));
        }
        code.push(Op::UXor(self.left, leaving));
        code.finish_before(&[exit.word])
    }

    /// Runs in place of `exit` if it ends all the active threads. All exit here, except one of the warp's last.
    pub fn when_all_exit(
        &self,
        exit: &Instruction,
        place: &Place,
        usage: &mut Usage,
    ) -> Result<Vec<Word>, Refusal> {
        let predicate = place.cheapest(place.usable - place.live, Register::Predicate(0), 1);
        let predicate = predicate.ok_or(Refusal::NoRegister(exit.offset()))?;
        let (p, mut code) = (predicate.number(), self.ballot(self.scratch[0], None));
        code.push(Op::UXor(self.left, self.scratch[0]));
        let register = match self.arch.features.elect {
            true => Some(Register::RZ),
            false => {
                place.cheapest(place.usable - place.live - place.in_flight.in_mma, Register::General(0), 1)
            }
        };
        let register = register.ok_or(Refusal::NoRegister(exit.offset()))?;
        usage.registers.insert(register);
        code.wait(place.in_flight.waits_for(RegisterSet::EMPTY, [predicate, register].into_iter().collect()));
        code.elect(p, register.number(), self.scratch[0]);
        code.push(Op::NonzeroOrFalse(p, self.left));
        code.push_if(Guard::on(p), Op::Exit);
        code.finish()
    }
}
