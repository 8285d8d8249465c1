//! Groups the warps of a launch by where they stand.

use std::collections::BTreeMap;

use gpuinst_checks::code;
use gpuinst_core::{Finding, Result, Unfinished, plural};

use crate::probes::Warp;
use crate::sites::Site;

const GROUPS_SHOWN: usize = 8;
/// The bits above these name a block of the cluster.
const SHARED_MASK: u32 = 0xff_ffff;

/// The warps that have not ended, by block and in their order.
pub type Blocks = BTreeMap<u32, Vec<Warp>>;

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    /// With the blocks in which no warp has moved.
    Stalled(&'a [u32]),
    Interrupted,
}

/// As in "warps 0-2, 5". They are in rising order.
fn listed(warps: &[u32]) -> String {
    let run = |run: &[u32]| match *run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs = Vec::from_iter(warps.chunk_by(|a, b| a + 1 == *b).map(run));
    format!("{} {}", if warps.len() == 1 { "warp" } else { "warps" }, runs.join(", "))
}

/// `None` before its first site.
fn site_of(launch: &Unfinished, warp: &Warp) -> Option<Site> {
    code::find(launch.functions(), (warp.site as usize).checked_sub(1)?).ok().map(|found| Site::of(found.1))
}

/// Whether only another warp of its block, or a copy that one has started, can let it go on.
fn waits_for_block(site: Option<Site>) -> bool {
    matches!(site, Some(Site::Barrier | Site::Mbarrier | Site::ClusterBarrier | Site::Collective))
}

/// The lines for some warps that stand at one site. The first has the block that is shown.
fn describe(launch: &Unfinished, group: &[&Warp], blocks: &Blocks) -> Result<Vec<String>> {
    let (first, site) = (group[0], site_of(launch, group[0]));
    let address = first.barrier & SHARED_MASK;
    let what = match site {
        None => "before any loop or barrier".into(),
        Some(Site::Barrier) => format!("at barrier {}", first.barrier % 16),
        Some(Site::Mbarrier) => format!("at the mbarrier at shared address {address:#x}"),
        Some(Site::ClusterBarrier) => "at the cluster's barrier".into(),
        Some(Site::Collective) => "at a warp collective".into(),
        Some(Site::EarlierGrid) => "at the wait for the launch before".into(),
        Some(Site::Loop | Site::Arrival) => "in the loop".into(),
    };
    let found = site.map(|_| code::find(launch.functions(), first.site as usize - 1)).transpose()?;
    let place = found.map(|(function, at)| code::place(&function, at)).transpose()?;
    let (place, block) = (
        place.map(|it| format!(" at {it}")).unwrap_or_default(),
        code::coordinates(first.block, launch.grid()),
    );
    let own = Vec::from_iter(group.iter().filter(|it| it.block == first.block).map(|it| it.warp));
    let others = Some(group.len() - own.len()).filter(|&count| count > 0);
    let others =
        others.map(|count| format!(", and {} of other blocks", plural(count as u64, "warp", "warps")));
    let mut lines =
        vec![format!("{what}{place}: {} of block {block}{}", listed(&own), others.unwrap_or_default())];

    let live = &blocks[&first.block];
    let is_missing = |it: &&Warp| match site {
        Some(Site::Barrier) => site_of(launch, it) != site || it.barrier != first.barrier,
        Some(Site::Mbarrier) => it.arrival & SHARED_MASK != address,
        _ => false,
    };
    let missing = Vec::from_iter(live.iter().filter(is_missing).map(|it| it.warp));
    let all = 0..launch.block().iter().product::<u32>().div_ceil(32);
    let ended =
        Vec::from_iter(all.filter(|&warp| waits_for_block(site) && live.iter().all(|it| it.warp != warp)));
    let label =
        if site == Some(Site::Barrier) { "not arrived" } else { "not arrived, or arrived at another since" };
    for (label, warps) in [(label, missing), ("exited", ended)].into_iter().filter(|it| !it.1.is_empty()) {
        lines.push(format!("  {label}: {}", listed(&warps)));
    }
    Ok(lines)
}

pub fn finding(launch: &Unfinished, blocks: &Blocks, verdict: Verdict, seconds: f64) -> Result<Finding> {
    let is_stuck = |block: &&u32| blocks[*block].iter().all(|warp| waits_for_block(site_of(launch, warp)));
    let stuck = if let Verdict::Stalled(still) = verdict { still.iter().find(is_stuck) } else { None };
    let (mut finding, cause) = match (verdict, stuck) {
        (Verdict::Interrupted, _) => {
            (Finding::error("hang"), "it was still running when the process was interrupted".into())
        }
        (_, Some(&block)) => {
            let block = code::coordinates(block, launch.grid());
            (
                Finding::error("deadlock"),
                format!("all warps of block {block} have waited for each other for {seconds:.0} s"),
            )
        }
        _ => (Finding::warning("no progress"), format!("no warp has started or ended for {seconds:.0} s")),
    };
    let mut groups = BTreeMap::<u32, Vec<&Warp>>::new();
    let shown_first = stuck.into_iter().chain(blocks.keys().filter(|&block| Some(block) != stuck));
    shown_first
        .flat_map(|block| &blocks[block])
        .for_each(|warp| groups.entry(warp.site).or_default().push(warp));
    // A warp that runs is the likelier cause of a hang than those that wait for it.
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_cached_key(|group| {
        let site = site_of(launch, group[0]);
        (
            stuck.is_some_and(|&block| group[0].block != block),
            site.is_none(),
            waits_for_block(site),
            usize::MAX - group.len(),
        )
    });
    let (function, at) = code::find(launch.functions(), (groups[0][0].site as usize).saturating_sub(1))?;
    finding = finding.at(launch, &function, at)?.detail(cause);
    for group in groups.iter().take(GROUPS_SHOWN) {
        finding = describe(launch, group, blocks)?.into_iter().fold(finding, Finding::detail);
    }
    let rest =
        groups.iter().skip(GROUPS_SHOWN).map(|group| group.len() as u64).reduce(|sum, count| sum + count);
    Ok(rest
        .map(|count| format!("elsewhere: {}", plural(count, "warp", "warps")))
        .into_iter()
        .fold(finding, Finding::detail))
}

#[cfg(test)]
mod tests {
    use super::listed;

    #[test]
    fn warps_are_listed_in_runs() {
        assert_eq!([listed(&[3]), listed(&[0, 1, 2, 5, 7, 8])], ["warp 3", "warps 0-2, 5, 7-8"]);
    }
}
