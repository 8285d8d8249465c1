//! The sums over some launches.

use std::rc::Rc;

use serde::{Serialize, Serializer};

use super::checked::{add, overflow};
use super::packed::{Dictionary, Packed};
use crate::{Error, LaunchRecord, Table};

#[derive(Clone, Default)]
pub struct Sums {
    pub launches: u64,
    pub instructions: Option<u64>,
    pub time_ns: Option<u64>,
    /// Tables, and the factor that they are multiplied by. Launches that repeat their tables share them, as they do in
    /// the file.
    tables: Option<(Rc<Packed>, u64)>,
}

impl Sums {
    pub fn of_launch(record: &LaunchRecord, tables: &Rc<Packed>) -> Self {
        let (instructions, time_ns) = (record.instructions, record.time.map(|time| time.duration_ns));
        Self { launches: 1, instructions, time_ns, tables: (!tables.is_empty()).then(|| (tables.clone(), 1)) }
    }

    pub fn add(&mut self, other: &Self) -> Result<(), Error> {
        self.launches += other.launches;
        for (ours, theirs) in
            [(&mut self.instructions, other.instructions), (&mut self.time_ns, other.time_ns)]
        {
            if let Some(theirs) = theirs {
                *ours = Some(add(ours.unwrap_or(0), theirs)?);
            }
        }
        let Some((theirs, their_times)) = &other.tables else { return Ok(()) };
        let (ours, times) = self.tables.get_or_insert_with(|| (theirs.clone(), 0));
        if Rc::ptr_eq(ours, theirs) {
            *times += their_times;
            return ours.largest.checked_mul(*times).map(drop).ok_or_else(overflow);
        }
        if *times > 1 {
            let mut product = Packed::default();
            product.add(ours, *times)?;
            (*ours, *times) = (product.into(), 1);
        }
        Rc::make_mut(ours).add(theirs, *their_times)
    }

    /// What makes one kernel or range busier than another of the same run.
    pub fn work(&self) -> Option<u64> {
        self.time_ns.or(self.instructions)
    }

    /// A copy without the tables that `is_kept` rejects.
    pub fn only(&self, dictionary: &Dictionary, is_kept: impl Fn(&Table) -> bool) -> Self {
        let mut kept = self.clone();
        if let Some((packed, _)) = kept.tables.as_mut().filter(|_| !self.heads(dictionary).all(&is_kept)) {
            *packed = dictionary.filter(packed, is_kept).into();
        }
        kept
    }

    /// The heads of all its tables, including those that cannot be summed.
    pub fn heads<'a>(&self, dictionary: &'a Dictionary) -> impl Iterator<Item = &'a Table> {
        self.tables.iter().flat_map(|(packed, _)| dictionary.heads(packed))
    }

    /// The summed tables.
    pub fn tables(&self, dictionary: &Dictionary) -> Vec<Table> {
        self.tables.as_ref().map(|(packed, times)| dictionary.unpack(packed, *times)).unwrap_or_default()
    }

    pub fn shown<'a>(&'a self, dictionary: &'a Dictionary) -> Shown<'a> {
        let Self { launches, instructions, time_ns, .. } = *self;
        Shown { launches, instructions, time_ns, tables: Tables(self, dictionary) }
    }
}

/// Sums in the shape of the JSON report.
#[derive(Serialize)]
pub struct Shown<'a> {
    launches: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    pub tables: Tables<'a>,
}

/// Summed tables that are unpacked only while they are needed.
#[derive(Clone, Copy)]
pub struct Tables<'a>(&'a Sums, &'a Dictionary);

impl Tables<'_> {
    pub fn unpack(self) -> Vec<Table> {
        self.0.tables(self.1)
    }
}

impl Serialize for Tables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.unpack().serialize(serializer)
    }
}

/// One table for each kind among `tables` that can be summed.
pub fn sum(tables: &[Table]) -> Result<Vec<Table>, Error> {
    let mut dictionary = Dictionary::default();
    dictionary.pack(tables).map(|packed| dictionary.unpack(&packed, 1))
}
