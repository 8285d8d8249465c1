//! Turns what a probe has sent into findings.

use std::ops::Range;

use gpuinst_core::{
    AccessKind, AllocationKind, Error, Finding, Function, Moment, Records, Result, Tensor, plural,
};

use crate::bounds::tensor_of;
use crate::history::{History, Known, Verdict, position, whereabouts};
use crate::origins::{self, Pointers};
use crate::probes::Fault;
use crate::sites::{self, Group, Member};

// As in memcheck.cu.
const SHARED_MASK: u64 = 0xff_ffff;
pub const WAYS: u32 = 7;
pub const MISALIGNED: u32 = 1;
const AT_START: u32 = 2;
pub const OUTSIDE_ORIGIN: u32 = 4;
const IN_GLOBAL: u32 = 0;
const IN_SHARED: u32 = 1;
pub const SURVIVED: u32 = 2;
const IN_LOCAL: u32 = 3;
const IN_HEAP: u32 = 4;

/// The finding for one fault.
#[derive(Clone)]
pub struct Explained {
    pub error: Finding,
    /// `None` if it is an error for certain.
    pub doubt: Option<Doubt>,
    pub writes: bool,
    pub is_global: bool,
    /// Faults of one launch with the same value here are one bug, such as the read and the write of `a[i] *= 2`.
    pub bug: Bug,
}

/// The kind of a fault, its source line or else its address, and the number of its allocation.
pub type Bug = (&'static str, String, Option<u64>);

/// An access outside the program's memory, which may be to the driver's.
#[derive(Clone)]
pub struct Doubt {
    /// The address that the probe reads to see whether it is mapped.
    pub address: u64,
    /// Whether it is close to an allocation or where one was, and so an error unless it proves to be right.
    pub is_near: bool,
    pub warning: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Certainty {
    Certain,
    Near,
    Unknown,
}

/// What is wrong with one access.
#[derive(Debug)]
struct Problem {
    /// With `{}` where "read" or "write" goes.
    kind: &'static str,
    /// What follows the address.
    whereabouts: String,
    certainty: Certainty,
    /// Its number, or a tensor's address.
    allocation: Option<u64>,
    /// Lines that say where a tensor was allocated and freed.
    history: Vec<String>,
}

pub fn deed(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Load => "read",
        AccessKind::Store => "write",
        _ => "atomic",
    }
}

/// `None` if the accesses were right, and only the map lacks their allocation. `pointers` are the launch's.
pub fn explain(
    records: &Records,
    (history, pointers): (&History, &Pointers),
    block: u32,
    fault: &Fault,
) -> Result<Option<Explained>> {
    let (function, group) = find(records, fault.key >> 3)?;
    let bytes = if fault.bytes > 0 { fault.bytes } else { group.width.into() };
    let address_of = |member: &Member| fault.address.wrapping_add_signed(member.distance.into());
    let addresses = || group.members.iter().map(address_of);
    let problems: Vec<Option<Problem>> = match (fault.key & WAYS, fault.kind) {
        (MISALIGNED, _) => {
            vec![Some(certain("misaligned {}", format!("which is no multiple of {}", group.width)))]
        }
        (_, IN_SHARED) => {
            let start = u64::from(function.shared_start()?);
            let own = start..start + u64::from(fault.shared_bytes);
            addresses().map(|address| in_shared(address, bytes, own.clone())).collect()
        }
        (_, IN_LOCAL) => {
            let stack = fault.origin..fault.origin + u64::from(fault.shared_bytes);
            addresses().map(|address| in_local(address, bytes, stack.clone())).collect()
        }
        (_, IN_HEAP) => {
            let problem = || match fault.shared_bytes {
                0 => certain("out-of-bounds {}", "just outside a block of the device heap".into()),
                _ => certain("{} after free", "in a freed block of the device heap".into()),
            };
            addresses()
                .map(|address| (address..address + bytes).contains(&fault.origin).then(problem))
                .collect()
        }
        (OUTSIDE_ORIGIN, _) => match tensor_of(records, fault.origin).filter(|it| it.address == fault.origin)
        {
            Some(tensor) if tensor.bytes as u32 == fault.shared_bytes => {
                addresses().map(|address| in_tensor(address, bytes, tensor)).collect()
            }
            _ => {
                let origin = history.target(records.number(), fault.origin);
                addresses().map(|address| in_allocation(address, bytes, origin?)).collect()
            }
        },
        (way, _) => {
            let targets = origins::of(&function, &group, pointers)?.into_iter();
            let targets = targets.filter_map(|pointer| history.target(records.number(), pointer));
            let origin = targets.min_by_key(|it| it.distance(fault.address));
            let verdict = |address| (address, history.judge(records.number(), address, bytes));
            let may_be_drivers = way == AT_START && !history.is_surrounded(fault.address);
            in_global(addresses().map(verdict).collect(), origin, may_be_drivers)
        }
    };

    // The members share a source line, if they have one. One of them is reported: a faulty write if there is one, or
    // else the first that is faulty.
    let faulty = group.members.iter().zip(problems).filter_map(|(it, problem)| Some((it, problem?)));
    let Some((member, problem)) = faulty.min_by_key(|it| it.0.kind == AccessKind::Load) else {
        return Ok(None);
    };
    let (deed, address, is_global) = (deed(member.kind), address_of(member), fault.kind == IN_GLOBAL);
    let space = match fault.kind {
        IN_SHARED => "shared address ",
        IN_LOCAL => "local address ",
        _ => "",
    };
    let what = format!("{} at {space}{address:#x}, {}", plural(bytes, "byte", "bytes"), problem.whereabouts);
    let complete = |finding: Finding| -> Result<Finding> {
        let finding =
            finding.at(records, &function, member.instruction)?.by(records, block.into(), fault.thread);
        Ok(problem.history.iter().fold(finding.detail(&what), Finding::detail))
    };
    let warning = complete(Finding::warning(format!("{deed} of unknown memory")))?;
    let doubt = (problem.certainty != Certainty::Certain).then(|| Doubt {
        address: fault.address.wrapping_add_signed(group.extent().0.into()),
        is_near: problem.certainty == Certainty::Near,
        warning: warning.detail("it is no error if a library or the driver gave the address"),
    });
    let place = function.own_source(member.instruction)?.map_or(format!("{address:#x}"), ToString::to_string);
    Ok(Some(Explained {
        error: complete(Finding::error(problem.kind.replace("{}", deed)))?,
        doubt,
        writes: member.kind != AccessKind::Load,
        is_global,
        bug: (problem.kind, place, problem.allocation),
    }))
}

fn find<'a>(records: &Records<'a>, site: u32) -> Result<(Function<'a>, Group<'a>)> {
    for function in records.functions() {
        let holds =
            |block: &gpuinst_core::Block| block.instructions().iter().any(|it| it.id() == site as usize / 2);
        let Some(block) = function.blocks().find(holds) else { continue };
        if let Some(group) = sites::groups(&function, block)?.into_iter().find(|group| group.site() == site) {
            return Ok((function, group));
        }
    }
    Err(Error::msg(format!("a probe has named the site {site}, which {} does not have", records.name())))
}

fn certain(kind: &'static str, whereabouts: String) -> Problem {
    Problem { kind, whereabouts, certainty: Certainty::Certain, allocation: None, history: Vec::new() }
}

fn is_outside(address: u64, bytes: u64, range: Range<u64>) -> bool {
    address < range.start || address.saturating_add(bytes) > range.end
}

fn in_local(address: u64, bytes: u64, stack: Range<u64>) -> Option<Problem> {
    let whereabouts = format!(
        "{} the thread's stack of {} bytes",
        position(address, stack.clone()),
        stack.end - stack.start
    );
    is_outside(address, bytes, stack).then(|| certain("out-of-bounds {} of local memory", whereabouts))
}

fn in_allocation(address: u64, bytes: u64, origin: &Known) -> Option<Problem> {
    let problem =
        Problem { allocation: Some(origin.number), ..certain("out-of-bounds {}", origin.locate(address)) };
    is_outside(address, bytes, origin.range()).then_some(problem)
}

fn in_tensor(address: u64, bytes: u64, tensor: &Tensor) -> Option<Problem> {
    let kind = match tensor.freed {
        Some(_) => tensor.range().contains(&address).then_some("{} after free")?,
        None => is_outside(address, bytes, tensor.range()).then_some("out-of-bounds {}")?,
    };
    let line = |(what, moment): (&str, &Moment)| {
        let by = moment.line().map(|line| format!(" by {line}")).unwrap_or_default();
        format!("it was {what} before launch {}{by}", moment.next_launch)
    };
    let moments =
        [("allocated", &tensor.made)].into_iter().chain(tensor.freed.iter().map(|it| ("freed", it)));
    let size = plural(tensor.bytes, "byte", "bytes");
    let whereabouts =
        format!("{} the tensor of {size} at {:#x}", position(address, tensor.range()), tensor.address);
    Some(Problem {
        allocation: Some(tensor.address),
        history: moments.map(line).collect(),
        ..certain(kind, whereabouts)
    })
}

/// `own` are the shared addresses of the block.
fn in_shared(address: u64, bytes: u64, own: Range<u64>) -> Option<Problem> {
    let offset = address.wrapping_sub(own.start) & SHARED_MASK;
    // An offset below 0 has wrapped around.
    let signed =
        if offset > SHARED_MASK / 2 { offset as i64 - SHARED_MASK as i64 - 1 } else { offset as i64 };
    let whereabouts = format!("byte {signed} of the {} that the block has", own.end - own.start);
    (offset + bytes > own.end - own.start).then(|| certain("out-of-bounds {} of shared memory", whereabouts))
}

/// The probe has found that not all of these accesses, which have one pointer, are in one live allocation. `origin` is
/// the allocation that the pointer came from, if that is known. `may_be_drivers` says whether the address could be the
/// driver's own memory.
fn in_global(
    verdicts: Vec<(u64, Verdict)>,
    origin: Option<&Known>,
    may_be_drivers: bool,
) -> Vec<Option<Problem>> {
    let mut holders =
        verdicts.iter().map(|it| if let Verdict::Inside(owner) = it.1 { Some(owner) } else { None });
    let (first_holder, are_all_inside) =
        (holders.clone().flatten().next(), holders.all(|owner| owner.is_some()));
    let origin = origin.or(first_holder);
    let unless_certain =
        |doubt| if may_be_drivers && first_holder.is_none() { doubt } else { Certainty::Certain };
    let outside = |address, nearest: Option<&Known>, certainty| Problem {
        kind: "out-of-bounds {}",
        whereabouts: whereabouts(address, origin.or(nearest)),
        certainty: unless_certain(certainty),
        allocation: origin.or(nearest).map(|it| it.number),
        history: Vec::new(),
    };
    let freed = |address, allocation: &Known, when: String| Problem {
        allocation: Some(allocation.number),
        ..certain("{} after free", format!("{}, which was freed {when}", allocation.locate(address)))
    };
    let is_origin = |it: &Known| origin.is_none_or(|origin| origin.number == it.number);
    let problem = |&(address, verdict): &(u64, Verdict)| match verdict {
        Verdict::Inside(_) if !are_all_inside => None,
        Verdict::Inside(owner) if first_holder != Some(owner) => {
            (owner.kind != AllocationKind::Mapped).then(|| outside(address, first_holder, Certainty::Certain))
        }
        Verdict::Inside(owner) => {
            owner.freed.map(|_| freed(address, owner, "while the launch waited or ran".into()))
        }
        Verdict::Freed(owner) if is_origin(owner) => {
            use AllocationKind::{Graph, Mapped, Pool};
            // The addresses of these kinds stay reserved. The driver may have put its own memory at the others.
            let may_be_reused =
                origin.is_none() && owner.is_released && !matches!(owner.kind, Pool | Graph | Mapped);
            let certainty = if may_be_reused { unless_certain(Certainty::Near) } else { Certainty::Certain };
            Some(Problem {
                certainty,
                ..freed(address, owner, format!("before launch {}", owner.freed.unwrap_or(0)))
            })
        }
        Verdict::Freed(_) => Some(outside(address, None, Certainty::Certain)),
        Verdict::Outside(nearest) => Some(outside(address, nearest, Certainty::Certain)),
        Verdict::Near(nearest) => Some(outside(address, Some(nearest), Certainty::Near)),
        Verdict::Unknown(nearest) => Some(outside(address, nearest, Certainty::Unknown)),
    };
    verdicts.iter().map(problem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::tests::{BASE, known};

    #[test]
    fn an_overrun_is_of_the_allocation_that_the_pointer_came_from() {
        let [first, second] = [0, 256].map(|offset| known(offset, offset, AllocationKind::Plain, 0));
        let freed = Known { freed: Some(0), ..second.clone() };
        let named = |verdicts, origin| {
            let problem = in_global(verdicts, origin, true).into_iter().flatten().next().unwrap();
            (problem.kind, problem.allocation)
        };
        let (in_band, of_first) =
            ((BASE + 252, Verdict::Outside(Some(&second))), ("out-of-bounds {}", Some(0)));
        assert_eq!(named(vec![in_band], Some(&first)), of_first);
        assert_eq!(named(vec![(BASE, Verdict::Inside(&first)), in_band], None), of_first);
        assert_eq!(named(vec![(BASE + 256, Verdict::Freed(&freed))], Some(&first)), of_first);
        assert_eq!(named(vec![(BASE + 256, Verdict::Freed(&freed))], None), ("{} after free", Some(256)));
    }

    #[test]
    fn shared_memory_starts_where_the_architecture_says() {
        let whereabouts = |address, own| in_shared(address, 4, own).map(|it| it.whereabouts);
        assert_eq!([whereabouts(0, 0..40), whereabouts(1060, 1024..1064)], [None, None]);
        assert_eq!(whereabouts(40, 0..40).unwrap(), "byte 40 of the 40 that the block has");
        assert_eq!(whereabouts(1020, 1024..1064).unwrap(), "byte -4 of the 40 that the block has");
    }
}
