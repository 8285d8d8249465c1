//! The tables of an export and their columns, which are the same in Parquet, CSV and JSON Lines.

use std::borrow::Cow;

use gpuinst_results::trace::{Copy, Event, Site, Subject, Tensor, Values};

use super::walk::{Ended, Traced, Uploaded};

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Events,
    Launches,
    Uploads,
}

/// Which [`Value`] a column holds where it is not null.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Number,
    Flag,
    Text,
    Address,
    Numbers,
    Lanes,
}

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Number(i64),
    Flag(bool),
    Text(Cow<'a, str>),
    /// It may take all 64 bits.
    Address(u64),
    Numbers(Vec<i64>),
    /// A list of 32, with null for a lane that took no part.
    Lanes(&'a Event<'a>),
}

/// A name, a type, and the function that gives the value.
pub type Column<Get> = (&'static str, Type, Get);
pub type Of<T> = fn(&T) -> Value<'_>;
pub type OfRow = for<'a> fn(&'a Row<'a>) -> Value<'a>;

pub struct Row<'a> {
    pub of: &'a Traced,
    /// Among the events of its launch.
    pub position: u64,
    pub event: Event<'a>,
}

impl<'a> Row<'a> {
    pub fn copy(&self) -> Option<&'a Copy> {
        if let Values::Copy(copy) = self.event.values { Some(copy) } else { None }
    }

    fn lanes(&self, wants_addresses: bool) -> Value<'_> {
        let has_addresses = matches!(self.of.site(&self.event).subject, Subject::Access { .. });
        match self.event.values {
            Values::None | Values::Copy(_) => Value::Null,
            _ if has_addresses == wants_addresses => Value::Lanes(&self.event),
            _ => Value::Null,
        }
    }
}

// An event's row has the columns of `LAUNCH_KEY`, `WARP`, `SITE`, `LANES` and `COPY`.

pub const LAUNCH_KEY: &[Column<Of<Traced>>] = &[
    ("process", Type::Text, |of| text(&of.process)),
    ("launch", Type::Number, |of| number(of.launch.number)),
];

pub const WARP: &[Column<OfRow>] = &[
    ("event", Type::Number, |row| number(row.position)),
    ("block", Type::Number, |row| number(row.event.block)),
    ("block_x", Type::Number, |row| number(row.of.block(&row.event)[0])),
    ("block_y", Type::Number, |row| number(row.of.block(&row.event)[1])),
    ("block_z", Type::Number, |row| number(row.of.block(&row.event)[2])),
    ("warp", Type::Number, |row| number(row.event.warp)),
    ("mask", Type::Number, |row| number(row.event.mask)),
    ("lanes", Type::Number, |row| number(row.event.mask.count_ones())),
];

pub const SITE: &[Column<Of<Site>>] = &[
    ("callee", Type::Text, |site| optional(site.callee.as_deref(), text)),
    ("pc", Type::Number, |site| number(site.offset)),
    ("opcode", Type::Text, |site| text(&site.opcode)),
    ("file", Type::Text, |site| optional(site.source.as_ref(), |source| text(&source.0))),
    ("line", Type::Number, |site| optional(site.source.as_ref(), |source| number(source.1))),
    ("subject", Type::Text, |site| Value::Text(stored(site).0.into())),
    ("space", Type::Text, |site| field(site, "access", "space")),
    ("kind", Type::Text, |site| field(site, "access", "kind")),
    ("width", Type::Number, |site| field(site, "access", "bytes")),
    ("operand", Type::Number, |site| field(site, "access", "operand")),
    ("is_generic", Type::Flag, |site| field(site, "access", "is_generic")),
    ("basic_block", Type::Number, |site| field(site, "block", "number")),
    ("register", Type::Text, |site| field(site, "register", "name")),
    ("is_after", Type::Flag, |site| field(site, "register", "is_after")),
    ("instruction", Type::Text, |site| field(site, "register", "text")),
    ("details", Type::Text, |site| match site.subject {
        Subject::Access { .. } | Subject::Block { .. } | Subject::Register { .. } => Value::Null,
        _ => optional(stored(site).1, |fields| Value::Text(fields.to_string().into())),
    }),
];

pub const LANES: &[Column<OfRow>] = &[
    ("addresses", Type::Lanes, |row| row.lanes(true)),
    ("lane_values", Type::Lanes, |row| row.lanes(false)),
];

pub const COPY: &[Column<Of<Copy>>] = &[
    ("copy_address", Type::Address, |copy| Value::Address(copy.address)),
    ("copy_bytes", Type::Number, |copy| number(copy.bytes)),
    ("copy_bytes_in_bounds", Type::Number, |copy| optional(copy.bytes_in_bounds(), number)),
    ("copy_barrier", Type::Number, |copy| number(copy.barrier)),
    ("copy_multicast", Type::Number, |copy| number(copy.multicast)),
    ("tensor_element_bytes", Type::Number, |copy| {
        optional(copy.tensor, |tensor| number(tensor.element_bytes))
    }),
    ("tensor_is_im2col", Type::Flag, |copy| optional(copy.tensor, |tensor| Value::Flag(tensor.is_im2col))),
    ("tensor_sizes", Type::Numbers, |copy| dimensions(copy, |tensor| tensor.sizes.map(signed))),
    ("tensor_strides", Type::Numbers, |copy| dimensions(copy, |tensor| tensor.strides.map(signed))),
    ("tensor_corner", Type::Numbers, |copy| dimensions(copy, |tensor| tensor.corner.map(i64::from))),
    ("tensor_tile", Type::Numbers, |copy| dimensions(copy, |tensor| tensor.tile.map(i64::from))),
    ("tensor_steps", Type::Numbers, |copy| dimensions(copy, |tensor| tensor.steps.map(i64::from))),
];

pub const LAUNCHES: &[Column<Of<Ended>>] = &[
    ("process", Type::Text, |row| text(&row.of.process)),
    ("launch", Type::Number, |row| number(row.of.launch.number)),
    ("kernel", Type::Text, |row| text(&row.of.kernel.name)),
    ("mangled", Type::Text, |row| text(&row.of.kernel.mangled)),
    ("device", Type::Number, |row| number(row.of.launch.device)),
    ("architecture", Type::Number, |row| number(row.of.kernel.architecture)),
    ("context", Type::Number, |row| number(row.of.launch.context)),
    ("stream", Type::Number, |row| number(row.of.launch.stream)),
    ("grid_x", Type::Number, |row| number(row.of.launch.grid[0])),
    ("grid_y", Type::Number, |row| number(row.of.launch.grid[1])),
    ("grid_z", Type::Number, |row| number(row.of.launch.grid[2])),
    ("threads_x", Type::Number, |row| number(row.of.launch.block[0])),
    ("threads_y", Type::Number, |row| number(row.of.launch.block[1])),
    ("threads_z", Type::Number, |row| number(row.of.launch.block[2])),
    ("registers", Type::Number, |row| number(row.of.kernel.registers)),
    ("shared_bytes", Type::Number, |row| number(row.of.shared_bytes())),
    ("events", Type::Number, |row| number(row.of.events)),
    ("dropped", Type::Number, |row| optional(row.ending.as_ref(), |ending| number(ending.dropped))),
    ("problem", Type::Text, |row| optional(row.problem(), text)),
];

pub const UPLOADS: &[Column<Of<Uploaded>>] = &[
    ("process", Type::Text, |row| text(&row.process)),
    ("upload", Type::Number, |row| number(row.position)),
    ("after_launch", Type::Number, |row| optional(row.after_launch, number)),
    ("address", Type::Address, |row| Value::Address(row.upload.address)),
    ("bytes", Type::Number, |row| number(row.upload.bytes)),
];

/// No count or size comes near 2^63, and SQL can subtract signed numbers.
fn signed(number: u64) -> i64 {
    number.cast_signed()
}

pub fn number<'a>(number: impl Into<u64>) -> Value<'a> {
    Value::Number(signed(number.into()))
}

fn text(text: &str) -> Value<'_> {
    Value::Text(text.into())
}

pub fn optional<'a, T>(option: Option<T>, value: impl FnOnce(T) -> Value<'a>) -> Value<'a> {
    option.map_or(Value::Null, value)
}

/// The name and the fields of a site's subject as a trace stores them, which serves for any subject.
pub fn stored(site: &Site) -> (String, Option<serde_json::Value>) {
    match serde_json::to_value(&site.subject).unwrap_or_default() {
        serde_json::Value::Object(tagged) => {
            tagged.into_iter().map(|(name, fields)| (name, Some(fields))).next().unwrap_or_default()
        }
        name => (name.as_str().unwrap_or_default().into(), None),
    }
}

fn field<'a>(site: &Site, subject: &str, field: &str) -> Value<'a> {
    let (name, fields) = stored(site);
    match fields.filter(|_| name == subject).and_then(|mut fields| Some(fields.get_mut(field)?.take())) {
        Some(serde_json::Value::String(text)) => Value::Text(text.into()),
        Some(serde_json::Value::Bool(flag)) => Value::Flag(flag),
        other => optional(other.and_then(|value| value.as_i64()), Value::Number),
    }
}

fn dimensions(copy: &Copy, of: fn(&Tensor) -> [i64; 5]) -> Value<'_> {
    optional(copy.tensor, |tensor| Value::Numbers(of(&tensor).into_iter().take(tensor.rank.into()).collect()))
}

/// The value of each lane that took part.
pub fn by_lane(event: &Event) -> [Option<u64>; 32] {
    let mut values = [None; 32];
    event.lanes().for_each(|(lane, value)| values[lane as usize] = Some(value));
    values
}
