//! The memory that a launch may use, and the part of it to which pointers lead.

use anyhow::{Context as _, Result};
use gpuinst_api::Allocation;
use gpuinst_cuda::AllocationKind;

use super::exclusive::Exclusive;
use super::own_kernels::SCAN;

/// Memory is searched in a copy of this size, because a copy from a bad address fails where a kernel would fault.
pub const WINDOW_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Only work on this GPU changes it.
    Own,
    Managed,
    ReadOnly,
    Constant,
    /// It belongs to somebody who would see each run of the launch, and is named so.
    Foreign(&'static str),
}

impl Ownership {
    fn of(allocation: &Allocation, context_id: u64, is_shared: bool) -> Self {
        match allocation.kind {
            _ if !allocation.is_writable => Self::ReadOnly,
            AllocationKind::Pinned | AllocationKind::Registered => Self::Foreign("host memory"),
            AllocationKind::Imported => Self::Foreign("imported memory"),
            _ if is_shared => Self::Foreign("memory that another process or device may write"),
            // It is there only at times.
            AllocationKind::Graph => Self::Foreign("a graph's memory"),
            AllocationKind::Managed => Self::Managed,
            _ if allocation.context_id != Some(context_id) => Self::Foreign("another context's memory"),
            _ => Self::Own,
        }
    }
}

/// How far pointers are followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    All,
    /// Only if the kernel can follow them, and only until one leads to foreign memory.
    Usable,
}

/// An allocation, or a variable of the kernel's module.
#[derive(Clone, Debug)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
    pub ownership: Ownership,
    pub variable: Option<String>,
    /// Whether it is one of `cuMemMap`'s. An array may go on from one of those into the next.
    pub is_mapping: bool,
    /// Whether it is one of `cuMemAlloc`'s, which kernels can read for as long as the driver knows it.
    pub is_plain: bool,
}

impl Span {
    pub fn new(address: u64, bytes: u64, ownership: Ownership) -> Self {
        Self { address, bytes, ownership, variable: None, is_mapping: false, is_plain: false }
    }

    pub fn end(&self) -> u64 {
        self.address + self.bytes
    }
}

impl Exclusive {
    /// By rising address, and apart.
    pub fn spans(&self) -> Result<Vec<Span>> {
        let (target, code) = (&self.launch.kernel.target, &self.code);
        let kernels = self.other_kernels.iter().map(|it| (&it.0, &it.1)).chain([(target, code)]);
        let own = Vec::from_iter(
            kernels.flat_map(|(target, code)| self.isolation.allocations.variables_of(target, code)),
        );
        let span = |it: Allocation| Span {
            address: it.address,
            bytes: it.bytes,
            ownership: Ownership::of(&it, self.context.id, self.isolation.shared.holds(&it)),
            is_plain: it.kind == AllocationKind::Plain,
            is_mapping: it.kind == AllocationKind::Mapped,
            variable: own.contains(&it).then(|| it.name.as_deref().map(String::from)).flatten(),
        };
        let mut spans: Vec<Span> = self.isolation.allocations.live().into_iter().map(span).collect();
        for constant in gpuinst_sass::Cubin::parse(code.image.bytes())?.constants() {
            // The compiler's own constants have no address, and never change.
            if let Ok(address) = self.driver.variable(target.module, &constant.name) {
                let span = Span::new(address, constant.size, Ownership::Constant);
                spans.push(Span { variable: Some(constant.name), ..span });
            }
        }
        spans.retain(|span| span.bytes > 0);
        // A constant whose address the program has asked for is an allocation too.
        spans.sort_by_key(|span| (span.address, span.variable.is_none()));
        spans.dedup_by(|next, last| next.address < last.end());
        Ok(spans)
    }

    /// Whether each of `spans` is a variable, or an argument or a word of such memory points into it. Any
    /// 8 bytes that could be such a pointer count as one.
    pub fn reached(&self, spans: &[Span], search: Search) -> Result<Vec<bool>> {
        let mut table: Vec<[u64; 3]> =
            spans.iter().map(|it| [it.address, it.end(), it.variable.is_some().into()]).collect();
        for word in self.params.arguments.iter().flat_map(|argument| argument.windows(8)) {
            let word: u64 = bytemuck::pod_read_unaligned(word);
            let below = table.partition_point(|entry| entry[0] <= word);
            table[..below].last_mut().into_iter().for_each(|entry| entry[2] |= u64::from(word <= entry[1]));
        }
        let mut codes = self.other_kernels.iter().map(|it| &it.1).chain([&self.code]);
        let searches_all = search == Search::All;
        mark_neighbours(spans, &mut table);
        if table.iter().any(|entry| entry[2] != 0)
            && (searches_all || codes.any(|it| it.kernel.may_load_pointers()))
        {
            self.follow_pointers(spans, &mut table, searches_all)
                .context("its memory could not be searched for pointers")?;
        }
        Ok(table.iter().map(|entry| entry[2] != 0).collect())
    }

    /// Marks all the entries to which the marked ones lead. `scan.ptx` describes the table.
    fn follow_pointers(&self, spans: &[Span], table: &mut [[u64; 3]], searches_foreign: bool) -> Result<()> {
        let (driver, stream) = (self.driver, self.own_stream);
        let (device_table, mut is_searched) =
            (self.scratch(size_of_val(table) as u64)?, vec![false; table.len()]);
        let (mut window, mut window_bytes) = (0, 0);
        loop {
            mark_neighbours(spans, table);
            let next: Vec<usize> =
                (0..table.len()).filter(|&at| table[at][2] != 0 && !is_searched[at]).collect();
            let is_foreign = |&at: &usize| matches!(spans[at].ownership, Ownership::Foreign(_));
            if next.is_empty() || !searches_foreign && next.iter().any(is_foreign) {
                return Ok(());
            }
            driver.write(device_table, bytemuck::cast_slice(table), stream)?;
            for at in next {
                is_searched[at] = true;
                for (from, bytes) in windows(table[at][0].next_multiple_of(8), table[at][1] / 8 * 8) {
                    if bytes > window_bytes {
                        window_bytes = bytes.next_power_of_two();
                        window = self.scratch(window_bytes)?;
                    }
                    driver.copy(window, from, bytes as usize, stream)?;
                    let job = [window, window + bytes, device_table, table.len() as u64];
                    self.launch_own(&SCAN, bytes / 8, job)?;
                }
            }
            driver.read(device_table, bytemuck::cast_slice_mut(table), stream)?;
        }
    }
}

/// The address and the length of each window's part of the memory from `start` to `end`.
pub fn windows(start: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
    (start..end).step_by(WINDOW_BYTES as usize).map(move |from| (from, WINDOW_BYTES.min(end - from)))
}

/// Marks the whole of each run of mappings without a gap, if one of them is marked.
fn mark_neighbours(spans: &[Span], table: &mut [[u64; 3]]) {
    let mut rest = table;
    for run in spans.chunk_by(|a, b| a.is_mapping && b.is_mapping && a.end() == b.address) {
        let entries = rest.split_off_mut(..run.len()).unwrap_or_default();
        let mark = entries.iter().any(|entry| entry[2] != 0).into();
        entries.iter_mut().for_each(|entry| entry[2] = mark);
    }
}
