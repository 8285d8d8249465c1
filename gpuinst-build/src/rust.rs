//! Writes the Rust module that `include_probes!` includes.

use std::path::PathBuf;

use crate::model::{Class, Data, Declared, Kind, Number, Probe, Record, Scalar};
use crate::nvbit::Fatbin;

/// Every path is absolute, so that no record can hide a name that is used here.
const CORE: &str = "::gpuinst_core";

pub fn module(declared: &Declared, cubins: &[(u32, PathBuf)], nvbit: Option<&(Fatbin, String)>) -> String {
    let cubins: Vec<String> =
        cubins.iter().map(|(number, path)| format!("({number}, include_bytes!({path:?}))")).collect();
    let nvbit = nvbit.map_or("None".into(), |(Fatbin { path, architectures }, prefix)| {
        format!(
            "Some({CORE}::NvbitProbes {{ fatbin: include_bytes!({path:?}), architectures: &{architectures:?}, \
             prefix: {prefix:?} }})"
        )
    });
    let library = format!(
        "static __LIBRARY: {CORE}::ProbeLibrary = {CORE}::ProbeLibrary {{\n    cubins: &[{}],\n    nvbit: {nvbit},\n}};\n",
        cubins.join(", ")
    );
    let items = declared.records.iter().map(record).chain(declared.probes.iter().map(function));
    [library].into_iter().chain(items).collect::<Vec<_>>().join("\n")
}

fn record(record: &Record) -> String {
    let (name, bytes) = (identifier(&record.name), record.bytes);
    let (mut fields, mut checks, mut end) = (String::new(), String::new(), 0);
    // `Pod` allows no padding that is not a field.
    let padding = |from: u64, to: u64| match to - from {
        0 => String::new(),
        length => format!("    pub _padding_at_{from}: [u8; {length}],\n"),
    };
    for field in &record.fields {
        let (member, offset) = (identifier(&field.name), field.offset);
        fields += &format!("{}    pub {member}: {},\n", padding(end, offset), data(&field.data));
        checks += &format!("    assert!(::core::mem::offset_of!({name}, {member}) == {offset});\n");
        end = offset + field.data.bytes();
    }
    fields += &padding(end, bytes);
    let summable =
        if record.is_summable() { format!("impl {CORE}::Summable for {name} {{}}\n") } else { "".into() };
    format!(
        "#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, {CORE}::bytemuck::Pod, {CORE}::bytemuck::Zeroable)]
#[bytemuck(crate = \"{CORE}::bytemuck\")]
pub struct {name} {{
{fields}}}
const _: () = {{
    assert!(::core::mem::size_of::<{name}>() == {bytes});
{checks}}};
impl ::core::default::Default for {name} {{
    fn default() -> Self {{
        {CORE}::bytemuck::Zeroable::zeroed()
    }}
}}
{summable}"
    )
}

fn function(probe: &Probe) -> String {
    let (mut parameters, mut arguments) = (String::new(), String::new());
    for (index, parameter) in probe.parameters.iter().enumerate() {
        let name = parameter.name.as_deref().map_or(format!("unnamed{index}"), identifier);
        let kind = match &parameter.kind {
            Kind::Scalar(value) => scalar(*value),
            Kind::Pointer(target) => format!("{CORE}::arg::Pointer<{}>", data(target)),
            Kind::List => format!("{CORE}::arg::List"),
            Kind::Channel(record) => format!("{CORE}::arg::Sender<{}>", data(record)),
            Kind::Trace => format!("{CORE}::arg::Tracer"),
        };
        parameters += &format!("    {name}: impl {CORE}::arg::Arg<{kind}>,\n");
        arguments += &format!("{name}.lower(), ");
    }
    format!(
        "pub fn {}(\n{parameters}) -> {CORE}::Call<{}> {{\n    {CORE}::Call::new(&__LIBRARY, {:?}, vec![{}])\n}}\n",
        identifier(&probe.name),
        probe.result.map_or("()".into(), scalar),
        probe.name,
        arguments.trim_end_matches(", "),
    )
}

fn scalar(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => "bool".into(),
        Scalar::Number(value) => number(value),
    }
}

fn number(Number { class, bytes }: Number) -> String {
    let letter = match class {
        Class::Unsigned => 'u',
        Class::Signed => 'i',
        Class::Float => 'f',
    };
    format!("{letter}{}", 8 * bytes)
}

fn data(of: &Data) -> String {
    match of {
        Data::Number(value) => number(*value),
        Data::Array(element, length) => format!("[{}; {length}]", data(element)),
        Data::Record(record) => identifier(&record.name),
    }
}

/// Gives a raw identifier, which works for keywords too, except for these few.
fn identifier(name: &str) -> String {
    match name {
        "_" | "crate" | "self" | "Self" | "super" => format!("{name}_"),
        _ => format!("r#{name}"),
    }
}
