//! Turns what a probe has sent into findings.

use gpuinst_checks::code;
use gpuinst_core::{AccessKind, Family, Finding, Records, Result};

use crate::probes::Hazard;
use crate::sites::{Role, Site, Sites};

// As in racecheck.cu.
const RACE: u32 = 0;
const SKIPPED_BARRIER: u32 = 1;
const OTHER_BARRIER: u32 = 2;
const SKIPPED_COLLECTIVE: u32 = 3;

fn reads(site: &Site) -> bool {
    match site.role {
        Role::Access(_, access, _) => access.kind == AccessKind::Load,
        _ => site.at.bulk_copy().is_some_and(|it| it.barrier.is_none()),
    }
}

fn deed(site: &Site) -> &'static str {
    match site.role {
        Role::Access(_, access, _) if access.kind == AccessKind::Atomic => "atomic",
        Role::Access(..) if site.at.family() == Family::LDGSTS => "asynchronous copy",
        Role::Access(..) if reads(site) => "read",
        Role::Access(..) => "write",
        _ => "bulk copy",
    }
}

/// Whether threads could have come to `exit` by way of `site`. If not, they have left early, as they may.
fn leads_to(site: &Site, exit: &Site) -> bool {
    site.function.mangled_name() != exit.function.mangled_name() && exit.function.is_kernel()
        || site.function.mangled_name() == exit.function.mangled_name()
            && code::reachable(&code::successors(&site.function), site.block)[exit.block]
}

/// `None` if a correct program does the same.
pub fn explain(records: &Records, block: u32, hazard: &Hazard) -> Result<Option<Finding>> {
    let sites = Sites::of(records.functions())?;
    let (own, other) = (sites.get(hazard.site)?, sites.get(hazard.other_site)?);
    let place = code::place(&other.function, other.at)?;
    let thread = format!("thread {}", code::coordinates(hazard.other_thread, records.block()));
    let (kind, detail) = match hazard.kind {
        RACE => {
            // Which of the two came first is chance, so the place of the finding is that of the read.
            let mut both = [(own, hazard.thread), (other, hazard.other_thread)];
            both.sort_by_key(|(site, _)| (!reads(site), usize::MAX - site.at.id()));
            let [(first, first_thread), (second, second_thread)] = both;
            let kind = if reads(first) { "read-write race" } else { "write-write race" };
            let (place, thread) = (
                code::place(&second.function, second.at)?,
                code::coordinates(second_thread, records.block()),
            );
            let finding = Finding::error(kind).at(records, &first.function, first.at)?.by(
                records,
                block.into(),
                first_thread,
            );
            let detail = format!(
                "its {} of byte {} of shared memory races with the {}",
                deed(first),
                hazard.detail,
                deed(second)
            );
            return Ok(Some(finding.detail(format!("{detail} at {place} by thread {thread}"))));
        }
        SKIPPED_BARRIER | SKIPPED_COLLECTIVE if !leads_to(own, other) => return Ok(None),
        SKIPPED_BARRIER => {
            ("divergent barrier", format!("{thread} has gone past it, and has exited at {place}"))
        }
        OTHER_BARRIER => ("divergent barrier", format!("{thread} waits at another, at {place}")),
        SKIPPED_COLLECTIVE => {
            let skipped = format!("{thread} has gone past it, and has exited at {place}");
            ("divergent warp collective", format!("its mask is {:#010x}, but {skipped}", hazard.detail))
        }
        _ => ("divergent warp collective", format!("its mask {:#010x} lacks that thread", hazard.detail)),
    };
    let finding = Finding::error(kind).at(records, &own.function, own.at)?;
    Ok(Some(finding.by(records, block.into(), hazard.thread).detail(detail)))
}
