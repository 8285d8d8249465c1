//! Parquet, partitioned by process and launch.
//!
//! A launch's events wait in memory until they make a part, which a thread then writes as a whole file.
//! So no file stays open, however many launches interleave.

mod file;
mod part;
mod workers;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use anyhow::Result;
use gpuinst_results::trace::Event;
use rustc_hash::FxHashMap;

use super::columns::{Column, LAUNCHES, Of, UPLOADS};
use super::walk::{Ended, Exporter, Traced, Uploaded};
use part::Part;
use workers::Workers;

/// The memory that makes a part full, and that all waiting parts may take together.
const PART_BYTES: usize = 24 << 20;
const WAITING_BYTES: usize = 64 << 20;
/// The rows in a file of launches or uploads.
const SMALL_ROWS: usize = 1 << 15;

pub struct Parquet {
    folder: PathBuf,
    workers: Workers,
    /// The waiting events and the number of written parts, for each launch that has had events.
    parts: FxHashMap<u64, (Option<Box<Part>>, u64)>,
    waiting_bytes: usize,
    launches: SmallTable<Ended>,
    uploads: SmallTable<Uploaded>,
}

impl Parquet {
    pub fn new(folder: &Path) -> Result<Self> {
        fs::create_dir(folder.join("events"))?;
        Ok(Self {
            folder: folder.into(),
            workers: Workers::new(),
            parts: FxHashMap::default(),
            waiting_bytes: 0,
            launches: SmallTable {
                folder: folder.join("launches"),
                columns: LAUNCHES,
                rows: Vec::new(),
                parts: 0,
            },
            uploads: SmallTable {
                folder: folder.join("uploads"),
                columns: UPLOADS,
                rows: Vec::new(),
                parts: 0,
            },
        })
    }

    fn write_part(&mut self, launch: u64) -> Result<()> {
        let Some((waiting, written)) = self.parts.get_mut(&launch) else { return Ok(()) };
        let Some(part) = waiting.take() else { return Ok(()) };
        self.waiting_bytes -= part.bytes();
        let folder =
            self.folder.join(format!("events/process={}/launch={launch}", escaped(&part.of.process)));
        let number = mem::replace(written, *written + 1);
        self.workers.run(move || part.write(&folder, number))
    }

    /// Writes the largest parts until half of the room is free.
    fn make_room(&mut self) -> Result<()> {
        let sizes =
            self.parts.iter().filter_map(|(&launch, (part, _))| Some((part.as_ref()?.bytes(), launch)));
        let mut sizes: Vec<(usize, u64)> = sizes.collect();
        sizes.sort_unstable();
        while self.waiting_bytes > WAITING_BYTES / 2
            && let Some((_, launch)) = sizes.pop()
        {
            self.write_part(launch)?;
        }
        Ok(())
    }
}

impl Exporter for Parquet {
    fn events<'e>(&mut self, of: &Traced, events: impl Iterator<Item = Event<'e>>) -> Result<()> {
        let waiting = &mut self.parts.entry(of.launch.number).or_default().0;
        self.waiting_bytes -= waiting.as_ref().map_or(0, |part| part.bytes());
        let part = waiting.get_or_insert_with(|| Box::new(Part::new(of.clone())));
        events.for_each(|event| part.push(&event));
        self.waiting_bytes += part.bytes();
        if part.bytes() >= PART_BYTES {
            self.write_part(of.launch.number)?;
        }
        if self.waiting_bytes > WAITING_BYTES { self.make_room() } else { Ok(()) }
    }

    fn end(&mut self, launch: Ended) -> Result<()> {
        self.write_part(launch.of.launch.number)?;
        self.parts.remove(&launch.of.launch.number);
        self.launches.push(launch)
    }

    fn upload(&mut self, upload: Uploaded) -> Result<()> {
        self.uploads.push(upload)
    }

    fn finish(mut self) -> Result<Vec<String>> {
        self.launches.write()?;
        self.uploads.write()?;
        self.workers.finish()?;
        Ok(Vec::new())
    }
}

/// A partition's value as Hive writes it in a path.
fn escaped(name: &str) -> String {
    name.bytes().fold(String::new(), |mut path, byte| {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            path.push(byte.into());
        } else {
            let _ = write!(path, "%{byte:02X}");
        }
        path
    })
}

/// A table without partitions. It has a file even if it has no rows, so that a query finds its columns.
struct SmallTable<T: 'static> {
    folder: PathBuf,
    columns: &'static [Column<Of<T>>],
    rows: Vec<T>,
    parts: u64,
}

impl<T> SmallTable<T> {
    fn push(&mut self, row: T) -> Result<()> {
        if self.rows.len() == SMALL_ROWS {
            self.write()?;
        }
        self.rows.push(row);
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let mut file = file::File::create(&self.folder, self.parts, file::heads(self.columns).collect())?;
        let mut group = file.row_group()?;
        for (_, _, get) in self.columns {
            group.column(|out| self.rows.iter().try_for_each(|row| out.push(&get(row))))?;
        }
        group.close()?;
        self.rows.clear();
        self.parts += 1;
        file.close()
    }
}
