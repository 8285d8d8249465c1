//! The memory that a launch may use, and the part of it to which pointers lead.

use anyhow::{Context as _, Result};

use super::Alone;
use super::own_kernels::SCAN;
use crate::runtime::Runtime;
use crate::{Allocation, AllocationKind};

/// Memory is searched in a copy of this size, because a copy from a bad address fails where a kernel would fault.
const WINDOW_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Only work on this GPU changes it.
    Own,
    Managed,
    ReadOnly,
    Constant,
    /// It belongs to somebody who would see each run of the launch, and is named so.
    Foreign(&'static str),
}

impl Nature {
    fn of(allocation: &Allocation, context_id: u64) -> Self {
        match allocation.kind {
            _ if !allocation.is_writable => Self::ReadOnly,
            AllocationKind::Pinned | AllocationKind::Registered => Self::Foreign("host memory"),
            AllocationKind::Imported => Self::Foreign("imported memory"),
            // It is there only at times.
            AllocationKind::Graph => Self::Foreign("a graph's memory"),
            AllocationKind::Managed => Self::Managed,
            _ if allocation.context_id != Some(context_id) => Self::Foreign("another context's memory"),
            _ => Self::Own,
        }
    }
}

/// An allocation, or a variable of the kernel's module.
#[derive(Clone, Debug)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
    pub nature: Nature,
    pub variable: Option<String>,
}

impl Span {
    fn end(&self) -> u64 {
        self.address + self.bytes
    }
}

impl Runtime {
    /// By rising address, and apart.
    pub(super) fn spans(&self, alone: &Alone) -> Result<Vec<Span>> {
        let (target, code) = (&alone.launch.kernel.target, &alone.launch.prepared().0.code);
        let own = self.variables_of(target, code);
        let span = |it: Allocation| Span {
            address: it.address,
            bytes: it.bytes,
            nature: Nature::of(&it, alone.context.id),
            variable: own.contains(&it).then(|| it.name.as_deref().map(String::from)).flatten(),
        };
        let mut spans: Vec<Span> = self.allocations.live().into_iter().map(span).collect();
        for constant in gpuinst_sass::Cubin::parse(code.image.bytes())?.constants() {
            // The compiler's own constants have no address, and never change.
            if let Ok(address) = self.driver.variable(target.module, &constant.name) {
                let (bytes, variable) = (constant.size, Some(constant.name));
                spans.push(Span { address, bytes, nature: Nature::Constant, variable });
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
    pub(super) fn reached(&self, alone: &Alone, spans: &[Span]) -> Result<Vec<bool>> {
        let mut table: Vec<[u64; 3]> =
            spans.iter().map(|it| [it.address, it.end(), it.variable.is_some().into()]).collect();
        for word in alone.described.arguments.iter().flat_map(|argument| argument.windows(8)) {
            let word: u64 = bytemuck::pod_read_unaligned(word);
            let below = table.partition_point(|entry| entry[0] <= word);
            table[..below].last_mut().into_iter().for_each(|entry| entry[2] |= u64::from(word <= entry[1]));
        }
        if table.iter().any(|entry| entry[2] != 0) {
            self.follow_pointers(alone, &mut table)
                .context("its memory could not be searched for pointers")?;
        }
        Ok(table.iter().map(|entry| entry[2] != 0).collect())
    }

    /// Marks all the entries to which the marked ones lead. `scan.ptx` describes the table.
    fn follow_pointers(&self, alone: &Alone, table: &mut [[u64; 3]]) -> Result<()> {
        let (driver, stream) = (self.driver, alone.own_stream);
        let window = self.scratch(alone, WINDOW_BYTES + size_of_val(table) as u64)?;
        let (device_table, mut is_searched) = (window + WINDOW_BYTES, vec![false; table.len()]);
        driver.write(device_table, bytemuck::cast_slice(table), stream)?;
        while table.iter().zip(&is_searched).any(|(entry, &is_searched)| entry[2] != 0 && !is_searched) {
            for (&[start, end, mark], is_searched) in table.iter().zip(&mut is_searched) {
                if mark == 0 || std::mem::replace(is_searched, true) {
                    continue;
                }
                for from in (start.next_multiple_of(8)..end / 8 * 8).step_by(WINDOW_BYTES as usize) {
                    let bytes = WINDOW_BYTES.min(end / 8 * 8 - from);
                    let job = [window, window + bytes, device_table, table.len() as u64];
                    driver.copy(window, from, bytes as usize, stream)?;
                    self.launch_own(alone, &SCAN, bytes / 8, job)?;
                }
            }
            driver.read(device_table, bytemuck::cast_slice_mut(table), stream)?;
        }
        Ok(())
    }
}
