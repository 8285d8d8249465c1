//! Chooses the memory that is saved before a launch, so that the cost follows what the kernel can reach.
//!
//! That is all of the GPU's own memory while it is small. Beyond that, it is where pointers lead. A kernel can also
//! work out an address in some other way. So the first time that it gets certain arguments, the memory that was left
//! out has a checksum taken around the program's own run. If that changes, the launch is not run again, and all
//! memory is saved for the kernel's later launches.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use anyhow::{Context as _, Result, bail, ensure};
use gpuinst_cuda::mappings::Mappings;
use gpuinst_os::threads;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::exclusive::Exclusive;
use super::heap::DeviceHeap;
use super::memory::{Ownership, Search, Span, WINDOW_BYTES, windows};
use super::own_kernels::OwnKernel;
use super::snapshot::no_room;

/// So much is saved whether pointers lead to it or not, the smallest allocations first.
const ALWAYS_SAVED_BYTES: u64 = 256 << 20;
/// Starting a copy takes about as long as copying this much.
const COPY_OVERHEAD_BYTES: u64 = 4 << 20;
const MOST_SIGNATURES: usize = 1 << 16;
const CHECKSUM: OwnKernel = OwnKernel { name: "gpuinst_checksum", ptx: include_str!("checksum.ptx") };

#[derive(Default)]
pub struct Scopes {
    pub heap: DeviceHeap,
    /// The signatures of launches that changed only what was saved.
    contained: Mutex<FxHashSet<u64>>,
    /// The mangled names of the kernels that have changed something else.
    uncontained: Mutex<FxHashSet<String>>,
}

/// An address and a length.
type Stretch = (u64, u64);

/// Memory that is not saved, and must be as it was when the launch has run once.
pub struct Unsaved {
    spans: Vec<Span>,
    checksum: u64,
    signature: u64,
}

/// The parts of `ranges` that none of `spans` has. Both are by rising address.
fn gaps(ranges: &[Range<u64>], spans: &[Span]) -> Vec<Span> {
    let (ownership, mut gaps) = (Ownership::Foreign("memory that may be the device heap"), Vec::new());
    for range in ranges {
        let within = &spans[spans.partition_point(|it| it.end() < range.start)..];
        let within = &within[..within.partition_point(|it| it.address < range.end)];
        // A pointer to the end of an allocation belongs to that.
        let starts = [range.start].into_iter().chain(within.iter().map(|it| it.end() + 1));
        let ends = within.iter().map(|it| it.address).chain([range.end]);
        let gap = |(start, end): (u64, u64)| Some(Span::new(start, end.checked_sub(start + 1)?, ownership));
        gaps.extend(starts.zip(ends).filter_map(gap));
    }
    gaps
}

/// Whether each of `spans` is small enough to be saved in any case.
fn small(spans: &[Span]) -> Vec<bool> {
    let mut order: Vec<usize> =
        (0..spans.len()).filter(|&index| spans[index].ownership == Ownership::Own).collect();
    order.sort_by_key(|&index| spans[index].bytes);
    let (mut is_small, mut cost) = (vec![false; spans.len()], 0);
    for index in order {
        cost += spans[index].bytes.max(COPY_OVERHEAD_BYTES);
        is_small[index] = cost <= ALWAYS_SAVED_BYTES;
    }
    is_small
}

fn holding(spans: &[Span], word: u64) -> Option<&Span> {
    spans[..spans.partition_point(|it| it.address <= word)].last().filter(|it| word <= it.end())
}

fn points_into(spans: &[Span], word: u64) -> bool {
    holding(spans, word).is_some()
}

/// Fails before the search for pointers, which is slow in the very allocations that are too large to be saved.
fn check_room(exclusive: &Exclusive, spans: &[Span]) -> Result<()> {
    let words =
        exclusive.params.arguments.iter().flat_map(|it| it.chunks_exact(8)).map(bytemuck::pod_read_unaligned);
    let own = words.filter_map(|word| holding(spans, word)).filter(|span| span.ownership == Ownership::Own);
    let bytes: u64 =
        FxHashSet::from_iter(own.map(|span| (span.address, span.bytes))).iter().map(|it| it.1).sum();
    ensure!(bytes <= ALWAYS_SAVED_BYTES || bytes <= exclusive.driver.capacity()?.free, no_room(bytes));
    Ok(())
}

/// A hash of the kernel, its shape and those of its arguments that are no pointers.
fn signature(exclusive: &Exclusive, spans: &[Span]) -> u64 {
    let (mut hasher, shape) = (DefaultHasher::new(), exclusive.launch.shape);
    (exclusive.launch.mangled_name(), shape.grid, shape.block).hash(&mut hasher);
    for piece in exclusive.params.arguments.iter().flat_map(|argument| argument.chunks(8)) {
        let is_pointer = piece.try_into().is_ok_and(|word| points_into(spans, u64::from_le_bytes(word)));
        (!is_pointer).then_some(piece).hash(&mut hasher);
    }
    hasher.finish()
}

impl Scopes {
    /// The stretches to save, by rising address, or why the launch cannot be undone.
    pub fn choose(&self, exclusive: &Exclusive) -> Result<(Vec<Stretch>, Option<Unsaved>)> {
        let tracked = exclusive.spans()?;
        check_pageable(exclusive, &tracked)?;
        check_room(exclusive, &tracked)?;
        let mut spans = tracked.clone();
        if self.heap.may_exist() {
            spans.extend(gaps(&exclusive.driver.device_addresses(), &tracked));
            spans.sort_by_key(|span| span.address);
        }
        let saves_all = self.uncontained.lock().contains(exclusive.launch.mangled_name());
        let is_saved = if saves_all {
            spans.iter().map(|it| it.ownership == Ownership::Own).collect()
        } else {
            small(&spans)
        };
        let is_doubtful = spans.iter().zip(&is_saved).any(|(span, &is_saved)| {
            !is_saved && !matches!(span.ownership, Ownership::ReadOnly | Ownership::Constant)
        });
        let is_reached =
            if is_doubtful { exclusive.reached(&spans, Search::Usable)? } else { vec![false; spans.len()] };

        let (mut saved, mut unsaved) = (Vec::new(), Vec::new());
        for ((span, is_saved), is_reached) in spans.iter().zip(is_saved).zip(is_reached) {
            match span.ownership {
                Ownership::Foreign(what) if is_reached => bail!("it has a pointer to {what}"),
                Ownership::Managed if is_reached && !threads::is_only_thread() => {
                    bail!("it has a pointer to managed memory, which another thread may write meanwhile")
                }
                Ownership::Own | Ownership::Managed if is_saved || is_reached => {
                    saved.push((span.address, span.bytes))
                }
                Ownership::Own => unsaved.push(span.clone()),
                _ => {}
            }
        }
        let signature = signature(exclusive, &tracked);
        if unsaved.is_empty() || self.contained.lock().contains(&signature) {
            return Ok((saved, None));
        }
        let checksum = checksum(exclusive, &unsaved)?;
        Ok((saved, Some(Unsaved { spans: unsaved, checksum, signature })))
    }

    /// After the launch's first run: fails if that has changed memory which was not saved.
    pub fn check_unsaved(&self, exclusive: &Exclusive, unsaved: &Unsaved) -> Result<()> {
        if checksum(exclusive, &unsaved.spans)? != unsaved.checksum {
            self.uncontained.lock().insert(exclusive.launch.mangled_name().into());
            bail!("it has changed memory to which no pointer leads");
        }
        let mut contained = self.contained.lock();
        if contained.len() >= MOST_SIGNATURES {
            contained.clear();
        }
        contained.insert(unsaved.signature);
        Ok(())
    }
}

/// Where kernels can use the host's ordinary memory, no driver call tells of it.
fn check_pageable(exclusive: &Exclusive, spans: &[Span]) -> Result<()> {
    let words =
        exclusive.params.arguments.iter().filter_map(|it| it[..].try_into().ok()).map(u64::from_le_bytes);
    let mut untracked = words.filter(|&word| word >= 1 << 32 && !points_into(spans, word)).peekable();
    if untracked.peek().is_some() && exclusive.driver.reaches_pageable_memory()? {
        let is_mapped = |word| Mappings::at(word as usize).readable().is_some();
        ensure!(!untracked.any(is_mapped), "it has a pointer to host memory");
    }
    Ok(())
}

/// A hash of the memory of `spans`. One launch reads all the plain allocations in place, since a model has hundreds.
fn checksum(exclusive: &Exclusive, spans: &[Span]) -> Result<u64> {
    let (driver, stream, mut sum) = (exclusive.driver, exclusive.own_stream, [0; 8]);
    // `checksum.ptx` describes the table.
    let (mut table, mut copied) = (Vec::<[u64; 3]>::new(), Vec::new());
    for span in spans {
        let is_readable = span.is_plain && driver.range_of(span.address).is_ok_and(|it| it.end >= span.end());
        let end = span.address + if is_readable { span.bytes / 8 * 8 } else { 0 };
        table.extend(is_readable.then_some([span.address, end, span.address]));
        copied.extend(windows(end, span.end()));
    }
    let (in_place, entry_bytes) = (table.len() as u64, size_of::<[u64; 3]>() as u64);
    let bytes = WINDOW_BYTES + 8 + entry_bytes * (in_place + copied.len() as u64);
    let window = exclusive.scratch(bytes).context("the GPU has no room for a checksum")?;
    let (total, first_entry) = (window + WINDOW_BYTES, window + WINDOW_BYTES + 8);
    table.extend(copied.iter().map(|&(from, bytes)| [window, window + bytes, from]));
    driver.write(total, bytemuck::cast_slice(&[&[0], table.as_flattened()].concat()), stream)?;
    let add = |entries: Range<u64>, bytes: u64| {
        let [start, end] = [entries.start, entries.end].map(|index| first_entry + entry_bytes * index);
        // Few threads with many words each keep the additions to the sum few.
        exclusive.launch_own(&CHECKSUM, bytes.div_ceil(8 * 16).max(1), [start, end, total, 0])
    };
    add(0..in_place, table[..in_place as usize].iter().map(|it| it[1] - it[0]).sum())?;
    for ((from, bytes), index) in copied.into_iter().zip(in_place..) {
        if !bytes.is_multiple_of(8) {
            driver.fill(window + bytes / 8 * 8, 0, 8, stream)?;
        }
        driver.copy(window, from, bytes as usize, stream)?;
        add(index..index + 1, bytes)?;
    }
    driver.read(total, &mut sum, stream)?;
    Ok(u64::from_le_bytes(sum))
}
