//! Traces every instruction for the simulator Accel-Sim. `docs/accelsim.md` says what is recorded.

#![forbid(unsafe_code)]

use gpuinst_core::trace::{Fact, Operands, Subject};
use gpuinst_core::{Access, Family, Function, Init, Instruction, Operand, Plan, Register, Result, Space};
use gpuinst_core::{Tool, ToolOption, Trace, arg};

gpuinst_core::include_probes!();

const RZ: Register = Register::General(255);
const URZ: Register = Register::URZ;

/// Every instruction of every warp with its mask and addresses, for `gpuinst export --format accelsim`.
#[gpuinst_core::tool]
#[derive(Default)]
struct AccelsimTrace {
    trace: Trace,
}

impl Tool for AccelsimTrace {
    fn options(&self) -> &'static [ToolOption] {
        &[Trace::BUFFER, Trace::READERS]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.open_trace(&self.trace)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        if let Some(first) = function.instructions().first().filter(|_| function.is_kernel()) {
            let [shared, local, cluster] = [Fact::SharedWindow, Fact::LocalWindow, Fact::ClusterShape]
                .map(|fact| plan.site(function, first, Subject::Fact(fact)));
            plan.at_entry(function, probes::facts(&self.trace, shared, local, cluster));
        }
        function.instructions().iter().for_each(|at| self.instrument(function, at, plan));
        Ok(())
    }
}

impl AccelsimTrace {
    fn instrument(&self, function: &Function, at: &Instruction, plan: &mut Plan) {
        let (accesses, operands) = (at.accesses(), at.operands());
        let is_copy = at.bulk_copy().is_some();
        // A trace line has the addresses of only one operand. If there are two, the simulator wants the global one.
        let shown = accesses.iter().enumerate().filter(|(_, access)| is_copy || has_addresses(access));
        let shown = shown.max_by_key(|(_, access)| access.space == Space::Global);
        let listed = operands.iter().filter(|_| !is_copy).filter_map(|operand| register(operand, &accesses));
        let registers: Vec<Register> = listed.collect();
        let has_destination = !is_copy && matches!(operands.first(), Some(Operand::Register(_)));
        let has_values =
            at.opcode().as_str().contains("BAR") || matches!(at.family(), Family::SYNCS | Family::HGMMA);
        let mut names = registers.iter().copied().map(name);
        let mut stored = Operands::default();
        stored.destination = has_destination.then(|| names.next()).flatten();
        stored.sources = names.collect();
        stored.immediates = operands.iter().filter_map(integer).collect();
        stored.bytes = shown.filter(|_| !is_copy).map_or(0, |(_, access)| access.bytes.unwrap_or(4));
        // The only operand that can follow the registers and immediates is `gsb0`.
        stored.closes_group = at.family().is_wgmma() && operands.last() == Some(&Operand::Other);
        stored.value_sites = has_values.then(|| self.record_values(function, at, &registers, plan));
        // The low bits of its address say how much of the copy is filled with zeros.
        let ignored = if at.family() == Family::LDGSTS { stored.bytes.saturating_sub(1) } else { 0 };
        let (trace, site) = (&self.trace, plan.site(function, at, Subject::Instruction(stored)));
        let call = match shown.map(|(index, _)| (index, arg::copy(at, index))) {
            Some((_, Some((list, form)))) => probes::bulk(trace, site, arg::guard(), list, form),
            Some((index, None)) => probes::access(trace, site, arg::guard(), arg::address(index), ignored),
            None => probes::plain(trace, site, arg::guard()),
        };
        plan.before(at, call);
    }

    /// Gives the site of each register's value.
    fn record_values(
        &self,
        function: &Function,
        at: &Instruction,
        registers: &[Register],
        plan: &mut Plan,
    ) -> Vec<Option<u32>> {
        let record = |(index, &register): (usize, &Register)| {
            if register == RZ || register == URZ {
                return None;
            }
            let site = plan.site(
                function,
                at,
                Subject::Register { name: name(register), is_after: false, text: None },
            );
            // The last operand of this one is the whole state of a new mbarrier.
            let call = match at.opcode().as_str() == "SYNCS.EXCH.64" && index + 1 == registers.len() {
                true => probes::wide_value(&self.trace, site, arg::pair(register)),
                false => probes::value(&self.trace, site, arg::register(register)),
            };
            plan.before(at, call.if_guard());
            Some(site)
        };
        registers.iter().enumerate().map(record).collect()
    }
}

fn has_addresses(access: &Access) -> bool {
    access.address.is_some() && access.space != Space::Constant
}

/// The one register that stands for an operand: the first of a wide value, or an address's base.
fn register(operand: &Operand, accesses: &[Access]) -> Option<Register> {
    match operand {
        Operand::Register(register) => Some(register.first),
        Operand::Memory(index) => {
            let address = accesses.get(*index).filter(|access| has_addresses(access))?.address?;
            Some(address.base.map_or(RZ, |base| base.register))
        }
        _ => None,
    }
}

fn integer(operand: &Operand) -> Option<i64> {
    if let Operand::Integer(number) = operand { Some(*number) } else { None }
}

/// The register's name, with `R255` for `RZ` and `UR63` for `URZ`.
fn name(register: Register) -> String {
    let number = if register == URZ { 63 } else { register.number() };
    format!("{}{number}", if register.is_uniform() { "UR" } else { "R" })
}
