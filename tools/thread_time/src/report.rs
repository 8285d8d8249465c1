//! The tables of one launch.

use gpuinst_core::{Cell, Output, Result, TableKind, Timed};

use crate::cells::Layout;
use crate::times::{PERCENTILES, Times};

/// `visits` are those to the region, if there is one.
pub fn report(
    out: &mut Output,
    (unit, layout): (Timed, &Layout),
    times: Times,
    megahertz: u64,
    visits: Option<u64>,
) -> Result<()> {
    let (name, ids): (_, &[_]) = match unit {
        Timed::Thread => ("threads", &["block", "thread"]),
        Timed::Warp => ("warps", &["block", "warp"]),
        Timed::Block => ("blocks", &["block"]),
    };
    let totals =
        [times.count, layout.units().saturating_sub(times.count), times.sum].into_iter().chain(visits);
    let columns = &["timed", "untimed", "cycles", "visits"][..3 + usize::from(visits.is_some())];
    out.table(name, &[], columns, [totals.map(Cell::from).collect()])?;
    out.ratio("mean", "cycles", "timed")?;
    let Some(most) = times.slowest.first().map(|run| run.cycles) else { return Ok(()) };

    let mean = times.sum.saturating_add(times.count / 2) / times.count.max(1);
    let percentiles = PERCENTILES.iter().map(|percentile| percentile.0).zip(times.percentiles);
    let statistics =
        [("min", times.fastest), ("mean", mean)].into_iter().chain(percentiles).chain([("max", most)]);
    let rows = statistics.map(|(name, cycles)| vec![name.into(), cycles.into(), megahertz.into()]);
    durations(out, "time", &["statistic"], rows)?;

    let rows = times.slowest.iter().map(|run| {
        let id = [run.id / layout.per_block, run.id % layout.per_block];
        id[..ids.len()].iter().copied().chain([run.cycles, megahertz]).map(Cell::from).collect()
    });
    durations(out, "slowest", ids, rows)?;
    out.histogram("from_cycles", times.bars)?;
    out.kind(TableKind::Ranges)
}

fn durations(
    out: &mut Output,
    name: &'static str,
    keys: &[&'static str],
    rows: impl Iterator<Item = Vec<Cell>>,
) -> Result<()> {
    out.table(name, keys, &["cycles", "MHz"], rows)?;
    out.ratio("microseconds", "cycles", "MHz")?;
    out.kind(TableKind::Single)
}
