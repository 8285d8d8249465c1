//! One Parquet file, written a column at a time. Every column may hold nulls.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;
use rustc_hash::FxHashMap;

use crate::export::columns::{Column, Type, Value};

/// How many entries of a column are gathered for one call of the encoder.
const BATCH: usize = 4096;

pub fn heads<Get>(columns: &[Column<Get>]) -> impl Iterator<Item = (&'static str, Type)> {
    columns.iter().map(|&(name, kind, _)| (name, kind))
}

pub struct File(SerializedFileWriter<fs::File>);

impl File {
    /// Creates `folder` too.
    pub fn create(folder: &Path, number: u64, columns: Vec<(&str, Type)>) -> Result<Self> {
        let fields: String = columns.iter().map(|&(name, kind)| field(name, kind)).collect();
        let schema = parse_message_type(&format!("message row {{ {fields} }}"))?;
        fs::create_dir_all(folder)?;
        let file = fs::File::create_new(folder.join(format!("part-{number}.parquet")))?;
        Ok(Self(
            SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties(&columns)))
                .map_err(cause)?,
        ))
    }

    pub fn row_group(&mut self) -> Result<RowGroup<'_>> {
        self.0.next_row_group().map(RowGroup).map_err(cause)
    }

    pub fn close(mut self) -> Result<()> {
        self.0.finish().map_err(cause)?;
        // A network file system may tell of a full disk only now.
        Ok(self.0.inner().sync_data()?)
    }
}

fn field(name: &str, kind: Type) -> String {
    let list = |element| format!("optional group {name} (LIST) {{ repeated group list {{ {element} }} }}");
    match kind {
        Type::Number => format!("optional int64 {name};"),
        Type::Flag => format!("optional boolean {name};"),
        Type::Text => format!("optional binary {name} (STRING);"),
        Type::Address => format!("optional int64 {name} (INTEGER(64,false));"),
        Type::Numbers => list("optional int64 element;"),
        Type::Lanes => list("optional int64 element (INTEGER(64,false));"),
    }
}

/// Numbers are stored as differences, which are mostly constant, and text in dictionaries.
fn properties(columns: &[(&str, Type)]) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_write_batch_size(BATCH)
        .set_data_page_row_count_limit(usize::MAX)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    for &(name, kind) in columns {
        let path = match kind {
            Type::Text | Type::Flag => continue,
            Type::Number | Type::Address => {
                properties = properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
                ColumnPath::from(name)
            }
            Type::Numbers | Type::Lanes => {
                ColumnPath::new([name, "list", "element"].map(String::from).into())
            }
        };
        properties = properties
            .set_column_dictionary_enabled(path.clone(), false)
            .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
}

/// The system's own error, such as a full disk, where there is one.
fn cause(error: ParquetError) -> anyhow::Error {
    match error {
        ParquetError::External(inner) => match inner.downcast::<std::io::Error>() {
            Ok(error) => (*error).into(),
            Err(other) => anyhow::anyhow!(other),
        },
        other => other.into(),
    }
}

pub struct RowGroup<'a>(SerializedRowGroupWriter<'a, fs::File>);

impl RowGroup<'_> {
    /// Has `fill` give the values of the next column.
    pub fn column(&mut self, fill: impl FnOnce(&mut Entries) -> Result<()>) -> Result<()> {
        let mut column =
            self.0.next_column().map_err(cause)?.context("a row has more columns than its table")?;
        let mut entries =
            Entries { writer: column.untyped(), batch: Batch::default(), texts: FxHashMap::default() };
        fill(&mut entries)?;
        entries.encode()?;
        column.close().map_err(cause)
    }

    pub fn close(self) -> Result<()> {
        self.0.close().map(drop).map_err(cause)
    }
}

/// Turns one column's values into Parquet's entries.
pub struct Entries<'a, 'b> {
    writer: &'a mut ColumnWriter<'b>,
    batch: Batch,
    /// One allocation for each text, however often it occurs.
    texts: FxHashMap<String, ByteArray>,
}

#[derive(Default)]
struct Batch {
    /// For each entry how much of it is there: 0 for null and 1 for a value; in a list 2 for a null
    /// element and 3 for a value.
    definitions: Vec<i16>,
    /// For each entry 0 if it starts a row, and 1 if it continues a list. Only kept up where there are lists.
    repetitions: Vec<i16>,
    numbers: Vec<i64>,
    flags: Vec<bool>,
    texts: Vec<ByteArray>,
}

impl Batch {
    fn push_list(&mut self, definitions: impl Iterator<Item = i16>) {
        self.repetitions.resize(self.definitions.len() + 1, 0);
        self.definitions.extend(definitions);
        self.repetitions.resize(self.definitions.len(), 1);
    }
}

impl Entries<'_, '_> {
    pub fn push(&mut self, value: &Value) -> Result<()> {
        let batch = &mut self.batch;
        match value {
            Value::Null => {}
            Value::Number(number) => batch.numbers.push(*number),
            Value::Address(address) => batch.numbers.push(address.cast_signed()),
            Value::Flag(flag) => batch.flags.push(*flag),
            Value::Text(text) => batch.texts.push(match self.texts.get(&**text) {
                Some(known) => known.clone(),
                None => self.texts.entry(text.to_string()).or_insert((**text).into()).clone(),
            }),
            Value::Numbers(numbers) => {
                batch.push_list(numbers.iter().map(|_| 3));
                batch.numbers.extend(numbers);
            }
            Value::Lanes(event) => {
                batch.push_list((0..32).map(|lane| 2 + (event.mask >> lane & 1) as i16));
                event.lanes().for_each(|(_, value)| batch.numbers.push(value.cast_signed()));
            }
        }
        match value {
            Value::Null => batch.definitions.push(0),
            Value::Numbers(_) | Value::Lanes(_) => {}
            _ => batch.definitions.push(1),
        }
        if batch.definitions.len() >= BATCH { self.encode() } else { Ok(()) }
    }

    pub fn push_nulls(&mut self, count: usize) -> Result<()> {
        self.batch.definitions.extend(std::iter::repeat_n(0, count));
        self.encode()
    }

    fn encode(&mut self) -> Result<()> {
        let Batch { definitions, repetitions, numbers, flags, texts } = &mut self.batch;
        let levels = Some(&definitions[..]);
        match self.writer {
            ColumnWriter::Int64ColumnWriter(writer) if writer.get_descriptor().max_rep_level() > 0 => {
                repetitions.resize(definitions.len(), 0);
                writer.write_batch(numbers, levels, Some(repetitions))
            }
            ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(numbers, levels, None),
            ColumnWriter::BoolColumnWriter(writer) => writer.write_batch(flags, levels, None),
            ColumnWriter::ByteArrayColumnWriter(writer) => writer.write_batch(texts, levels, None),
            _ => bail!("a column has a type that no value has"),
        }
        .map_err(cause)?;
        definitions.clear();
        repetitions.clear();
        numbers.clear();
        flags.clear();
        texts.clear();
        Ok(())
    }
}
