//! What the table says of one driver function.

use super::row::{Readers, Row, Topic};
use super::table::{BLOCKING, CHANGING, LATER_VERSIONS, ROWS};
use crate::handles::Stream;

/// `cuStreamBeginCapture` for `cuStreamBeginCapture_v2_ptsz`.
pub fn base_name(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

/// `cuMemcpyAsync` for `cuMemcpyAsync_ptsz`, which differs only in its default stream.
pub fn without_stream_suffix(name: &str) -> &str {
    name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds")).unwrap_or(name)
}

/// Whether a tool that watches `watched` means the function `name`.
pub fn covers(watched: &str, name: &str) -> bool {
    watched == name || watched == base_name(name)
}

/// The functions that have been looked at, and whose arguments are not read.
pub fn other_calls() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("other_calls.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace)
}

pub struct Entry {
    pub name: String,
    /// The rows that count.
    pub rows: Vec<&'static Row>,
    pub default_stream: Stream,
    pub is_launch: bool,
    pub is_watched: bool,
    /// Whether it may go unheard while it loads no module.
    pub is_query: bool,
    pub loads_code: bool,
    pub passes_barrier: bool,
    pub starts_work: bool,
    pub is_transfer: bool,
    /// Whether it is a transfer that may go unheard until a graph is replayed.
    pub is_deferred: bool,
}

impl Entry {
    /// `None` if nobody needs to hear of the function `name`.
    pub fn of(name: String, topics: &[Topic], watched: &[String]) -> Option<Self> {
        let always = [Topic::Launches, Topic::ExecChanges, Topic::Always, Topic::Queries];
        let mut rows = rows_of(&name);
        rows.retain(|row| always.contains(&row.topic) || topics.contains(&row.topic));
        let is_launch = rows.iter().any(|row| row.readers.launch.is_some());
        let is_among = |starts: &str| starts.split_whitespace().any(|start| name.starts_with(start));
        // For a kernel's launch the runtime sees to the barrier itself.
        let passes_barrier = is_among(BLOCKING) && !is_launch
            || topics.contains(&Topic::ExclusiveLaunches) && is_among(CHANGING);
        let is_watched = watched.iter().any(|watched| covers(watched, &name));
        let starts_work = name.starts_with("cuLaunch") || base_name(&name) == "cuGraphLaunch";
        let default_stream = if name.ends_with("_ptsz") { Stream::PER_THREAD } else { Stream::LEGACY };
        let is_query = rows.iter().any(|row| row.topic == Topic::Queries)
            && !is_watched
            && !topics.contains(&Topic::Queries);
        let loads_code = rows.iter().any(|row| row.readers.code.is_some());
        let is_transfer = is_among("cuMemcpy cuMemset");
        let is_needed = !rows.is_empty() || passes_barrier || is_watched;
        (is_needed || is_transfer).then_some(Self {
            name,
            rows,
            default_stream,
            is_launch,
            is_watched,
            is_query,
            loads_code,
            passes_barrier,
            starts_work,
            is_transfer,
            is_deferred: !is_needed,
        })
    }

    /// The readers of one kind that its rows have.
    pub fn readers<T>(&self, kind: impl Fn(&Readers) -> Option<T>) -> impl Iterator<Item = T> {
        self.rows.iter().filter_map(move |row| kind(&row.readers))
    }
}

fn rows_of(name: &str) -> Vec<&'static Row> {
    let (base, name) = (base_name(name), without_stream_suffix(name));
    let related = ROWS.iter().filter(|row| row.label.starts_with(base) && base_name(row.label) == base);
    let (reading, mut rows): (Vec<&Row>, Vec<&Row>) = related.partition(|row| row.reads_arguments());
    if reading.iter().any(|row| row.name() == name) {
        rows.extend(reading.iter().filter(|row| row.name() == name));
    } else if name != base {
        // The arguments of a version that we do not know could be anything.
        let has = |topic: Topic| reading.iter().any(|row| row.topic == topic);
        rows.extend(LATER_VERSIONS.iter().filter(|row| has(row.topic)));
    }
    rows
}
